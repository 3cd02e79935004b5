//! The figures, as tables with bars or as JSON.

use super::figures::{Figures, Throughput};
use crate::error::Error;
use crate::json::{Object, ToJson, Value};
use crate::log::printable;

const BAR_WIDTH: usize = 8;

pub(super) struct Report {
    pub pushes_per_second: u64,
    /// Each worker's name and figures.
    pub workers: Vec<(&'static str, Figures)>,
    /// What ended a worker's turn early, each with its name.
    pub failures: Vec<Error>,
}

/// One figure, as it is shown.
struct Cell {
    /// Its name in JSON.
    key: &'static str,
    /// Its name in a table.
    label: &'static str,
    value: u64,
    /// How many of the value's units make one of the label's.
    scale: u64,
}

fn cell(key: &'static str, label: &'static str, value: u64, scale: u64) -> Cell {
    Cell {
        key,
        label,
        value,
        scale,
    }
}

fn throughput_cells(load: &Throughput) -> Vec<Cell> {
    let rate = load.jobs_per_second();
    let cpu = load.nanos_per_job(load.cpu);
    let redis_cpu = load.nanos_per_job(load.redis_cpu);
    vec![
        cell("jobs_per_second", "jobs a second", rate, 1),
        cell("jobs", "jobs run", load.jobs, 1),
        cell("cpu_ns", "CPU a job, µs", cpu, 1000),
        cell("redis_cpu_ns", "Redis CPU a job, µs", redis_cpu, 1000),
        cell("script_calls", "script calls", load.script_calls, 1),
    ]
}

fn plain_cells(figures: &Figures) -> Vec<Cell> {
    let pickup = figures.pickup.as_micros() as u64;
    let first_job = figures.first_job.as_micros() as u64;
    let mut cells = throughput_cells(&figures.throughput);
    cells.extend([
        cell("pickup_us", "pickup, ms", pickup, 1000),
        cell("first_job_us", "first job, ms", first_job, 1000),
        cell("idle_rss_kib", "idle RSS, KiB", figures.idle.rss_kib, 1),
        cell("idle_pss_kib", "idle PSS, KiB", figures.idle.pss_kib, 1),
        cell("peak_rss_kib", "peak RSS, KiB", figures.peak.rss_kib, 1),
        cell("peak_pss_kib", "peak PSS, KiB", figures.peak.pss_kib, 1),
        cell("threads", "peak threads", figures.threads, 1),
        cell("connections", "connections", figures.connections, 1),
    ]);
    cells
}

fn featured_cells(load: &Throughput, plain: &Throughput) -> Vec<Cell> {
    let share = load.jobs_per_second() * 1_000_000 / plain.jobs_per_second().max(1);
    let mut cells = vec![cell("share_ppm", "share of plain, %", share, 10_000)];
    cells.extend(throughput_cells(load));
    cells
}

/// A column of a table, or an object in JSON.
struct Column {
    name: &'static str,
    cells: Vec<Cell>,
}

impl Column {
    fn plain(name: &'static str, figures: &Figures) -> Self {
        let cells = plain_cells(figures);
        Self { name, cells }
    }

    fn featured(figures: &Figures) -> Vec<Self> {
        let columns = figures.featured.iter().map(|(load, throughput)| Self {
            name: load.name(),
            cells: featured_cells(throughput, &figures.throughput),
        });
        columns.collect()
    }

    fn object(&self) -> Object {
        let mut object = Object::default();
        object.insert("name", self.name);
        for cell in &self.cells {
            object.insert(cell.key, cell.value);
        }
        object
    }
}

impl Report {
    /// The plain load with a column for each worker, and then each worker's other loads.
    pub(super) fn tables(&self) -> String {
        let plain = self.workers.iter();
        let plain = plain.map(|(name, figures)| Column::plain(name, figures));
        let mut text = side_by_side(&plain.collect::<Vec<_>>());
        for (name, figures) in &self.workers {
            text += &one_below_another(name, &Column::featured(figures));
        }
        let pushes = whole_number(self.pushes_per_second);
        text + &format!("\nThe load was pushed at {pushes} jobs a second.\n")
    }

    pub(super) fn json(&self) -> String {
        let workers = self.workers.iter().map(|(name, figures)| {
            let loads = Column::featured(figures).into_iter();
            let loads = loads.map(|load| Value::Object(load.object()));
            let mut worker = Column::plain(name, figures).object();
            worker.insert("loads", Value::Array(loads.collect()));
            Value::Object(worker)
        });
        let mut report = Object::default();
        report.insert("pushes_per_second", self.pushes_per_second.to_json());
        report.insert("workers", Value::Array(workers.collect()));
        let failures = Vec::from_iter(self.failures.iter().map(ToString::to_string));
        report.insert("failures", failures.to_json());
        format!("{}\n", Value::Object(report))
    }
}

/// A row for each figure, with bars in proportion to the row's largest.
fn side_by_side(columns: &[Column]) -> String {
    let mut head = format!("{:19}", "");
    for column in columns {
        head += &format!(" {:>10.10} {:BAR_WIDTH$}", printable(&column.name), "");
    }
    let mut text = format!("{}\n", head.trim_end());
    for (row, first) in columns[0].cells.iter().enumerate() {
        let cells = || columns.iter().map(|column| &column.cells[row]);
        let most = cells().map(|cell| cell.value).max().unwrap_or(0);
        let mut line = format!("{:19}", first.label);
        for cell in cells() {
            let bar = bar(cell.value, most, BAR_WIDTH as u64);
            line += &format!(" {:>10.10} {bar:BAR_WIDTH$}", number(cell));
        }
        text += &format!("{}\n", line.trim_end());
    }
    text
}

/// A row for each load, since there are too many to stand side by side.
fn one_below_another(title: &str, loads: &[Column]) -> String {
    let Some(first) = loads.first() else {
        return String::new();
    };
    let mut text = format!("\n{:10.10}", printable(&title));
    for cell in &first.cells {
        text += &format!("  {}", cell.label);
    }
    for load in loads {
        text += &format!("\n{:10}", load.name);
        for cell in &load.cells {
            text += &format!("  {:>1$}", number(cell), cell.label.chars().count());
        }
    }
    text + "\n"
}

/// In eighths of a character. Anything above zero shows.
pub(super) fn bar(part: u64, whole: u64, width: u64) -> String {
    let eighths = (part * width * 8).div_ceil(whole.max(1)) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// In the label's unit, with two decimals if it has any.
fn number(&Cell { value, scale, .. }: &Cell) -> String {
    let whole = whole_number(value / scale);
    if scale == 1 {
        return whole;
    }
    format!("{whole}.{:02}", value % scale * 100 / scale)
}

/// With commas between thousands.
fn whole_number(value: u64) -> String {
    if value < 1000 {
        return value.to_string();
    }
    format!("{},{:03}", whole_number(value / 1000), value % 1000)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::load::Load;
    use super::*;

    fn in_a_second(jobs: u64, nanos_per_job: u64) -> Throughput {
        Throughput {
            jobs,
            elapsed: Duration::from_secs(1),
            cpu: Duration::from_nanos(jobs * nanos_per_job),
            ..Throughput::default()
        }
    }

    fn plain(throughput: Throughput) -> Figures {
        Figures {
            throughput,
            ..Figures::default()
        }
    }

    fn tables(workers: Vec<(&'static str, Figures)>) -> Vec<String> {
        let report = Report {
            pushes_per_second: 1000,
            workers,
            failures: Vec::new(),
        };
        report.tables().lines().map(String::from).collect()
    }

    #[test]
    fn bars_are_in_proportion_to_the_largest_figure_of_their_row() {
        let lines = tables(vec![
            ("quick", plain(in_a_second(1_002_000, 2050))),
            ("sl\now", plain(in_a_second(501_000, 1_234_567))),
        ]);
        assert_eq!(
            lines[..5],
            [
                r"                         quick              sl\now",
                "jobs a second        1,002,000 ████████    501,000 ████",
                "jobs run             1,002,000 ████████    501,000 ████",
                "CPU a job, µs             2.05 ▏          1,234.56 ████████",
                "Redis CPU a job, µs       0.00                0.00",
            ]
        );
    }

    #[test]
    fn a_load_is_shown_as_a_share_of_its_workers_plain_rate() {
        let mut figures = plain(in_a_second(8000, 0));
        figures.featured.push((Load::Rate, in_a_second(1000, 0)));
        let lines = tables(vec![("thread", figures)]);
        let row = lines.iter().find(|line| line.starts_with("rate")).unwrap();
        let words: Vec<_> = row.split_whitespace().collect();
        assert_eq!(words[..3], ["rate", "12.50", "1,000"]);
    }
}
