//! Log-log plots as SVG.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use super::thousands;

/// Orange, light blue and dark blue, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 3] = [RGBColor(213, 94, 0), RGBColor(86, 180, 233), RGBColor(0, 82, 147)];
const PANEL_SIZE: (u32, u32) = (480, 380);
const FONT: &str = "sans-serif";

/// One set of axes, with a name and the points of each line.
pub(super) struct Panel {
    pub title: &'static str,
    pub lines: Vec<(&'static str, Vec<(f64, f64)>)>,
}

/// Draws the panels side by side, on the same scales.
pub(super) fn draw(path: &Path, [across, up]: [&str; 2], panels: &[Panel]) -> Result<()> {
    let points = panels.iter().flat_map(|panel| &panel.lines).flat_map(|(_, points)| points);
    let span = |part: fn(&(f64, f64)) -> f64, margin: f64| {
        let values = points.clone().map(part);
        values.clone().fold(f64::INFINITY, f64::min) / margin..values.fold(0.0, f64::max) * margin
    };
    let label = |&value: &f64| match value < 1.0 {
        true => (value as f32).to_string(),
        false => thousands(value.round() as usize),
    };
    let size = (PANEL_SIZE.0 * panels.len() as u32, PANEL_SIZE.1);
    let canvas = SVGBackend::new(path, size).into_drawing_area();
    canvas.fill(&WHITE)?;
    for (area, panel) in canvas.split_evenly((1, panels.len())).iter().zip(panels) {
        let mut chart = ChartBuilder::on(area)
            .caption(panel.title, (FONT, 20))
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(68)
            .build_cartesian_2d(span(|p| p.0, 1.3).log_scale(), span(|p| p.1, 2.0).log_scale())?;
        chart
            .configure_mesh()
            .x_desc(across)
            .y_desc(up)
            .x_labels(6)
            .y_labels(8)
            .x_label_formatter(&label)
            .y_label_formatter(&label)
            .label_style((FONT, 15))
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.12))
            .draw()?;
        for ((name, points), colour) in panel.lines.iter().zip(COLOURS) {
            let style = colour.filled().stroke_width(2);
            chart
                .draw_series(LineSeries::new(points.iter().copied(), style).point_size(3))?
                .label(*name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::LowerRight)
            .label_font((FONT, 15))
            .background_style(WHITE.mix(0.8))
            .draw()?;
    }
    Ok(canvas.present()?)
}
