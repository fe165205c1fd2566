//! Runs the `mirecs` command line and llc on the same files of the corpus.

pub mod check;
pub mod coverage;
pub mod encoding;
pub mod expansion;
pub mod lua;
pub mod objects;
pub mod round_trip;
mod sides;
pub mod sinking;
pub mod speed;

use anyhow::Result;
use mirecs_tests::Flavour;

pub use sides::Sides;

use crate::corpus::File;
use crate::report::{Report, Row, Table};

/// What was measured on each file.
struct Measurements<T>(Vec<(File, T)>);

impl<T> Measurements<T> {
    /// Measures every file. A failure goes into `report` and does not stop the rest.
    fn take(files: &[File], report: &mut Report, measure: impl Fn(File) -> Result<T>) -> Self {
        let mut measured = Vec::new();
        for &file in files {
            eprintln!("comparing {file}");
            match measure(file) {
                Ok(measurement) => measured.push((file, measurement)),
                Err(error) => report.failures.push(format!("{file}: {error:#}")),
            }
        }
        Self(measured)
    }

    /// A row for each file, which `fill` completes.
    fn by_file(&self, title: &str, fill: impl Fn(Row, &T) -> Row) -> Table {
        let rows = self.0.iter().map(|(file, measurement)| {
            let row = Row::default().with("target", file.flavour.name());
            fill(row.with("file", file.input.name), measurement)
        });
        Table { title: title.to_owned(), rows: rows.collect() }
    }

    /// A row for each target that has measurements, which `fill` completes.
    fn by_target(&self, title: &str, fill: impl Fn(Row, &[&T]) -> Row) -> Table {
        let rows = Flavour::ALL.into_iter().filter_map(|flavour| {
            let on_target = self.0.iter().filter(|(file, _)| file.flavour == flavour);
            let group: Vec<&T> = on_target.map(|(_, measurement)| measurement).collect();
            let row = Row::default().with("target", flavour.name()).with("files", group.len());
            (!group.is_empty()).then(|| fill(row, &group))
        });
        Table { title: format!("{title}, by target"), rows: rows.collect() }
    }
}

/// Adds the geometric mean and the least of `ratios` to `row`.
fn with_mean_and_minimum(row: Row, ratios: impl ExactSizeIterator<Item = f64> + Clone) -> Row {
    row.with("geometric mean", geometric_mean(ratios.clone()))
        .with("minimum", ratios.fold(f64::INFINITY, f64::min))
}

pub(crate) fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;
    use crate::corpus::INPUTS;

    #[test]
    fn a_failed_file_is_reported_and_left_out_of_its_targets_figures() {
        let files: Vec<File> = INPUTS[..3]
            .iter()
            .filter_map(|input| File::new(input, Flavour::A64, "livedebugvalues"))
            .collect();
        let mut report = Report::default();
        let ratios = Measurements::take(&files, &mut report, |file| match file.input.name {
            "lvm" => bail!("it broke"),
            "huf_compress" => Ok(8.0),
            _ => Ok(2.0),
        });
        let table = ratios.by_target("Speed", |row, group| {
            with_mean_and_minimum(row, group.iter().map(|&&ratio| ratio))
        });
        assert_eq!(report.failures, ["a64/lvm.livedebugvalues: it broke"]);
        assert!(table.to_string().ends_with("--: |\n| a64 | 2 | 4.000 | 2.000 |\n\n"), "{table}");
    }
}
