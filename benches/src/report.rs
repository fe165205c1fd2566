//! Tables of results, shown as Markdown or JSON.

use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

/// The outcome of some comparisons. Displays as Markdown.
#[derive(Default, serde::Serialize)]
pub struct Report {
    /// What was measured.
    pub tables: Vec<Table>,
    /// Each failed check, with the file that it failed on.
    pub failures: Vec<String>,
}

/// A titled table.
#[derive(serde::Serialize)]
pub struct Table {
    /// What it shows.
    pub title: String,
    /// Its rows, which all have the same columns.
    pub rows: Vec<Row>,
}

/// A row of cells, each under its column's heading. Serialises as an object.
#[derive(Default)]
pub struct Row(Vec<(&'static str, Value)>);

impl Row {
    /// Adds a cell.
    pub fn with(mut self, heading: &'static str, value: impl Into<Value>) -> Self {
        self.0.push((heading, value.into()));
        self
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|(heading, value)| map.serialize_entry(heading, value))?;
        map.end()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.tables.iter().try_for_each(|table| write!(out, "{table}"))?;
        if !self.failures.is_empty() {
            writeln!(out, "## Failed checks\n\n```text\n{}\n```", self.failures.join("\n\n"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        writeln!(out, "## {}\n\n{}", self.title, self.body())
    }
}

impl Table {
    /// The Markdown without the title.
    pub fn body(&self) -> impl fmt::Display {
        fmt::from_fn(|out| self.write_body(out))
    }

    fn write_body(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(Row(first)) = self.rows.first() else { return Ok(()) };
        write_line(out, first.iter().map(|(heading, _)| heading))?;
        let alignment = |value: &Value| if value.is_string() { "---" } else { "--:" };
        write_line(out, first.iter().map(|(_, value)| alignment(value)))?;
        for Row(cells) in &self.rows {
            write_line(out, cells.iter().map(|(_, value)| cell_text(value)))?;
        }
        Ok(())
    }
}

fn write_line(out: &mut fmt::Formatter, cells: impl Iterator<Item: fmt::Display>) -> fmt::Result {
    for cell in cells {
        write!(out, "| {cell} ")?;
    }
    writeln!(out, "|")
}

/// Fractions get three decimals below 10 and one from there on.
fn cell_text(value: &Value) -> String {
    match (value, value.as_f64()) {
        (Value::String(text), _) => text.replace('|', r"\|"),
        (_, Some(number)) if value.is_f64() => {
            format!("{number:.*}", if number < 10.0 { 3 } else { 1 })
        }
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_views_show_every_cell() {
        let row = Row::default().with("file", "a|b").with("bytes", 7).with("ratio", 1.23456);
        let tables = vec![Table { title: "Sizes".into(), rows: vec![row] }];
        let report = Report { tables, failures: vec!["it broke".into()] };
        assert_eq!(
            report.to_string(),
            "## Sizes\n\n| file | bytes | ratio |\n| --- | --: | --: |\n| a\\|b | 7 | 1.235 |\n\n\
             ## Failed checks\n\n```text\nit broke\n```\n"
        );
        assert_eq!(
            serde_json::to_string(&report).unwrap(),
            r#"{"tables":[{"title":"Sizes","rows":[{"file":"a|b","bytes":7,"ratio":1.23456}]}],"failures":["it broke"]}"#
        );
    }
}
