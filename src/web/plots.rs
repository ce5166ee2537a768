//! Plots as inline SVG. Positions are percentages, so that a plot fits any width while its text
//! keeps its size. In the code, a position or a size is a fraction of the plot, from 0 to 1.

use std::time::Duration;

use ak::model::delivery::activity::Activity;
use ak::model::time::when::in_words;
use ak::requests::Hour;
use maud::{Markup, html};

use super::parts::number;
use super::times::Times;

/// A bar takes this fraction of its hour's width, and stands in the middle.
const BAR_WIDTH: f64 = 0.7;
const BAR_MARGIN: f64 = 0.15;
const HOURS_PER_LABEL: usize = 6;
const FIRST_LABELLED_HOUR: usize = 2;
/// A bar of lateness is at least this high, so that an hour without any delay still shows.
const MIN_LATENESS_HEIGHT: f64 = 0.02;
/// The lateness axis reaches at least this far.
const MIN_LATENESS_TOP_MS: u64 = 1000;

struct LatenessStep {
    ms: u64,
    label: &'static str,
}

/// The grid lines that the lateness axis may have.
const LATENESS_STEPS: &[LatenessStep] = &[
    LatenessStep { ms: 0, label: "0" },
    LatenessStep {
        ms: 30,
        label: "30 ms",
    },
    LatenessStep {
        ms: 1000,
        label: "1 s",
    },
    LatenessStep {
        ms: 60_000,
        label: "1 min",
    },
    LatenessStep {
        ms: 3_600_000,
        label: "1 h",
    },
    LatenessStep {
        ms: 86_400_000,
        label: "1 day",
    },
];

struct GridLine {
    height: f64,
    label: String,
}

/// What is drawn for one hour.
struct Column {
    bars: Vec<Bar>,
    tooltip: String,
}

struct Bar {
    class: &'static str,
    bottom: f64,
    top: f64,
}

pub fn percent(fraction: f64) -> String {
    format!("{:.2}%", 100.0 * fraction)
}

pub fn deliveries(hours: &[Hour], times: &Times) -> Markup {
    let requests = |hour: &Activity| hour.published + hour.failures;
    let most = hours.iter().map(|hour| requests(&hour.activity)).max();
    let axis_top = round_up(most.unwrap_or(0));
    let height = |count: u64| count as f64 / axis_top as f64;
    let grid = [0, axis_top / 2, axis_top].map(|count| GridLine {
        height: height(count),
        label: number(count),
    });
    let legend = html! { span.published { "Published" } span.failed { "Failed requests" } };
    plot(hours, times, &grid, legend, |hour| Column {
        bars: vec![
            Bar {
                class: "published",
                bottom: 0.0,
                top: height(hour.published),
            },
            Bar {
                class: "failed",
                bottom: height(hour.published),
                top: height(requests(hour)),
            },
        ],
        tooltip: format!(
            "{} published, {} failed requests",
            number(hour.published),
            number(hour.failures)
        ),
    })
}

/// The first of 2, 4, 6, 10, 20, 40 and so on that is at least `count`. Their halves are round too.
fn round_up(count: u64) -> u64 {
    const POWERS_OF_TEN: u32 = 18;
    (0..POWERS_OF_TEN)
        .flat_map(|power| [2, 4, 6, 10].map(|lead| lead * 10_u64.pow(power)))
        .find(|round| *round >= count)
        .unwrap_or(count)
}

pub fn lateness(hours: &[Hour], times: &Times) -> Markup {
    let worst_ms = hours.iter().map(|hour| hour.activity.most_late_ms).max();
    let needed_ms = worst_ms.unwrap_or(0).max(MIN_LATENESS_TOP_MS);
    let top_step = LATENESS_STEPS
        .iter()
        .position(|step| step.ms >= needed_ms)
        .unwrap_or(LATENESS_STEPS.len() - 1);
    let axis_top_ms = LATENESS_STEPS[top_step].ms;
    // The scale is logarithmic, because lateness ranges from milliseconds to days.
    let height = |ms: u64| ((ms as f64).ln_1p() / (axis_top_ms as f64).ln_1p()).min(1.0);
    let grid: Vec<_> = LATENESS_STEPS[..=top_step]
        .iter()
        .map(|step| GridLine {
            height: height(step.ms),
            label: step.label.to_owned(),
        })
        .collect();
    let bar = |class, ms| Bar {
        class,
        bottom: 0.0,
        top: height(ms).max(MIN_LATENESS_HEIGHT),
    };
    let words = |ms| in_words(Duration::from_millis(ms));
    let legend = html! { span.mean { "Mean" } span.worst { "Worst" } };
    plot(hours, times, &grid, legend, |hour| {
        match hour.mean_late_ms() {
            Some(mean) => Column {
                bars: vec![bar("worst", hour.most_late_ms), bar("mean", mean)],
                tooltip: format!("mean {}, worst {}", words(mean), words(hour.most_late_ms)),
            },
            None => Column {
                bars: Vec::new(),
                tooltip: "nothing published".to_owned(),
            },
        }
    })
}

fn plot(
    hours: &[Hour],
    times: &Times,
    grid: &[GridLine],
    legend: Markup,
    column_of: impl Fn(&Activity) -> Column,
) -> Markup {
    let hour_width = 1.0 / hours.len() as f64;
    html! {
        svg.plot role="img" aria-label="The last 24 hours" {
            @for line in grid { (grid_line(line)) }
            @for (index, Hour { start, activity }) in hours.iter().enumerate() {
                @let left = index as f64 * hour_width;
                @let hour = times.format(*start, "%H:%M");
                @let column = column_of(activity);
                g {
                    title { (hour) ": " (column.tooltip) }
                    @for bar in &column.bars { (rectangle(bar, left, hour_width)) }
                }
                @if index % HOURS_PER_LABEL == FIRST_LABELLED_HOUR {
                    @let middle = percent(left + hour_width / 2.0);
                    text x=(middle) y="100%" dy="18" text-anchor="middle" { (hour) }
                }
            }
        }
        p.legend { (legend) }
    }
}

fn grid_line(line: &GridLine) -> Markup {
    let y = percent(1.0 - line.height);
    html! {
        line.grid x1="0" x2="100%" y1=(y) y2=(y) {}
        text x="-8" y=(y) dy="4" text-anchor="end" { (line.label) }
    }
}

fn rectangle(bar: &Bar, hour_left: f64, hour_width: f64) -> Markup {
    let x = percent(hour_left + hour_width * BAR_MARGIN);
    let width = percent(hour_width * BAR_WIDTH);
    let y = percent(1.0 - bar.top);
    let height = percent(bar.top - bar.bottom);
    html! {
        @if bar.top > bar.bottom {
            rect class=(bar.class) x=(x) width=(width) y=(y) height=(height) rx="2" {}
        }
    }
}
