//! Line charts, as inline SVG.

use plotters::prelude::*;

/// Okabe and Ito's colours, which stay distinct under colour blindness.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(60, 60, 60),
];

/// The colour of a chart's `line`th line, for CSS.
pub(super) fn colour(line: usize) -> String {
    let RGBColor(red, green, blue) = COLOURS[line % COLOURS.len()];
    format!("rgb({red} {green} {blue})")
}

pub(super) struct Axis {
    pub title: String,
    pub range: std::ops::Range<f64>,
    pub label: Box<dyn Fn(&f64) -> String>,
    pub ticks: usize,
}

impl Axis {
    /// From 0 to `most`, which is in seconds, in a unit that suits it. Also returns that unit.
    pub fn time(most: f64) -> (Self, f64) {
        let units = [("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0)];
        let (name, unit) =
            units.into_iter().find(|(_, unit)| most > 4.0 * unit).unwrap_or(("seconds", 1.0));
        (Self::plain(&format!("Time ({name})"), most / unit), unit)
    }

    pub fn plain(title: &str, most: f64) -> Self {
        let label = Box::new(|value: &f64| {
            let text = super::figure(*value);
            if text.contains('.') {
                text.trim_end_matches('0').trim_end_matches('.').into()
            } else {
                text
            }
        });
        Self {
            title: title.into(),
            range: 0.0..if most > 0.0 { most } else { 1.0 },
            label,
            ticks: 7,
        }
    }

    pub fn percent(title: &str, most: f64) -> Self {
        let plain = Self::plain(title, most * 1.02);
        Self {
            label: Box::new(move |share| format!("{}%", (plain.label)(&(share * 100.0)))),
            ..plain
        }
    }

    /// For values that are the logarithms of seconds.
    pub fn log_seconds(title: &str, least: f64, most: f64) -> Self {
        let range = least.log10().floor()..most.log10().floor() + 1.0;
        let plain = Self::plain(title, 0.0);
        let label = move |power: &f64| {
            if (power - power.round()).abs() < 1e-9 {
                (plain.label)(&10_f64.powi(power.round() as i32))
            } else {
                String::new()
            }
        };
        Self { ticks: 9, label: Box::new(label), range, title: plain.title }
    }
}

/// Names stay out of the drawing: the page has the legend.
pub(super) fn draw(x: &Axis, y: &Axis, lines: Vec<Vec<(f64, f64)>>) -> Result<String, String> {
    let mut svg = String::new();
    let drawn = (|| {
        let area = SVGBackend::with_string(&mut svg, (520, 260)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(8)
            .margin_right(28)
            .x_label_area_size(40)
            .y_label_area_size(62)
            .build_cartesian_2d(x.range.clone(), y.range.clone())?;
        let grey = RGBColor(90, 98, 110);
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(RGBColor(232, 235, 239))
            .axis_style(RGBColor(180, 186, 194))
            .label_style(("sans-serif", 15).into_font().color(&grey))
            .x_desc(&x.title)
            .y_desc(&y.title)
            .x_labels(x.ticks)
            .y_labels(y.ticks)
            .x_label_formatter(&x.label)
            .y_label_formatter(&y.label)
            .draw()?;
        for (line, colour) in lines.into_iter().zip(COLOURS.iter().cycle()) {
            chart.draw_series(LineSeries::new(line, colour.mix(0.85).stroke_width(2)))?;
        }
        area.present()
    })();
    drawn.map(|()| svg).map_err(|error| error.to_string())
}
