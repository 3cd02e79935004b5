//! `stdq top`

use std::time::{Duration, Instant};

use super::screen::Screen;
use super::stats::{Section, sections};
use super::{rows, table};
use crate::admin::{Admin, Filter, Place, QueueStatus, Record, Stats};
use crate::cli::Command;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::setting::Setting;
use crate::clock::Moment;
use crate::error::Result;
use crate::job::Format;
use crate::log::printable;

pub(super) const COMMAND: Command = Command {
    name: "top",
    words: "",
    about: "Watch rates, queues, workers and failures live\n\nPress q or Ctrl-C to leave.",
    example: "top\ntop --interval 5",
    flags: &[&[Flag::new("interval", "SECONDS", "the time between two looks (1)")]],
    run,
};

/// Workers report their counts only every few seconds, so a rate is taken over this long.
const RATE_WINDOW: Duration = Duration::from_secs(5);
const MAX_SAMPLES: usize = 500;

/// What the last looks at Redis found.
#[derive(Default)]
struct View {
    /// Oldest first, and without their queues.
    samples: Vec<Stats>,
    sections: Vec<Section>,
    /// Why the last look failed.
    trouble: Option<String>,
}

fn run(call: Call) -> Result<()> {
    let (client, interval) = (call.client()?, call.read("interval", Setting::span)?);
    let interval = interval.unwrap_or(Duration::from_secs(1)).max(Duration::from_millis(100));
    let (address, admin) = (printable(&client.store().server.url), Admin::new(client));
    let (screen, mut view) = (Screen::open()?, View::default());
    view.look(&admin)?;
    let mut due = Instant::now() + interval;
    loop {
        screen.draw(&view.lines(&address, admin.now(), screen.size()))?;
        screen.wait(due - Instant::now());
        if Instant::now() >= due {
            view.trouble = view.look(&admin).err().map(|error| printable(&error));
            due = Instant::now() + interval;
        }
    }
}

impl View {
    fn look(&mut self, admin: &Admin) -> Result<()> {
        let mut stats = admin.stats()?;
        // The longest first, since the others may not fit.
        let mut queues = Vec::<QueueStatus>::new();
        for queue in std::mem::take(&mut stats.queues) {
            queues.insert(queues.partition_point(|other| other.size >= queue.size), queue);
        }
        let mut sections = sections(admin, &queues, &admin.processes()?)?;
        let failures = recent_failures(admin).iter().map(|job| rows::failure(job, None)).collect();
        sections.push(Section { name: "failures", columns: rows::FAILURES, rows: failures });
        sections.retain(|section| !section.rows.is_empty() || matches!(section.name, "queues" | "processes"));
        self.sections = sections;
        self.samples.drain(..self.samples.len().saturating_sub(MAX_SAMPLES));
        self.samples.push(stats);
        Ok(())
    }

    fn lines(&self, address: &str, now: Moment, (width, height): (usize, usize)) -> Vec<String> {
        let styled = |style: &str, text: &str| format!("\x1b[{style}m{}\x1b[m", table::clip(text, width));
        let mut lines = vec![match &self.trouble {
            None => styled("1", &format!("stdq top  {}  {address}  (q quits)", now.iso8601())),
            Some(trouble) => styled("1;31", &format!("stale: {trouble}")),
        }];
        let totals = Vec::from_iter(self.samples.last().map(rows::totals));
        lines
            .extend(table::lines(rows::TOTALS, &totals, now, None, None).iter().map(|line| styled("", line)));
        for (title, colour, values) in [
            ("processed/s", "32", self.rates(|stats| stats.processed)),
            ("failed/s", "31", self.rates(|stats| stats.failed)),
            ("enqueued", "36", self.samples.iter().map(|stats| stats.enqueued.saturating_mul(10)).collect()),
        ] {
            let label =
                format!("{title:11} {:>8} ", values.last().map_or("-".to_owned(), |last| tenths(*last)));
            lines.push(styled(colour, &(sparkline(&values, width.saturating_sub(label.len()), label))));
        }
        for (section, shown) in self.sections.iter().zip(self.shares(height.saturating_sub(lines.len()))) {
            let Section { name, columns, rows } = section;
            let of = if shown < rows.len() { format!("{shown} of ") } else { String::new() };
            let caption = format!("{} ({of}{})", name.to_ascii_uppercase(), rows.len());
            let table = table::lines(columns, &rows[..shown], now, Some(width), Some(&caption));
            let titles = if shown == 0 { &caption } else { &table[0] };
            lines.push(styled("7", &format!("{titles:width$}")));
            lines.extend(table[1..].iter().map(|line| styled("", line)));
        }
        lines
    }

    /// In tenths of a job per second, for each sample but the first.
    fn rates(&self, counter: fn(&Stats) -> u64) -> Vec<u64> {
        let rate = |end: usize| {
            let (last, before) = (&self.samples[end], &self.samples[..end]);
            let first =
                before.iter().rfind(|sample| sample.at + RATE_WINDOW <= last.at).unwrap_or(&before[0]);
            let millis = (Moment::from(last.at) - first.at.into()).as_millis() as u64;
            counter(last).saturating_sub(counter(first)).saturating_mul(10_000) / millis.max(1)
        };
        (1..self.samples.len()).map(rate).collect()
    }

    /// How many rows each section gets. They take turns, so that a long one hides no other.
    fn shares(&self, height: usize) -> Vec<usize> {
        let mut shares = vec![0; self.sections.len()];
        let mut room = height.saturating_sub(shares.len());
        for turn in 0..height {
            for (share, section) in shares.iter_mut().zip(&self.sections) {
                if turn < section.rows.len() && room > 0 {
                    (*share, room) = (turn + 1, room - 1);
                }
            }
        }
        shares
    }
}

/// The newest first. A first retry is due within a minute, so new failures are among the soonest.
fn recent_failures(admin: &Admin) -> Vec<Record> {
    let retries = if admin.format() == Format::Resque { Place::Schedule } else { Place::Retry };
    let (soonest, last) = (Filter::new().limit(100), Filter::new().reversed().limit(20));
    let mut recent = Vec::<Record>::new();
    for (place, filter) in [(&retries, &soonest), (&retries, &last), (&Place::Dead, &last)] {
        // One key of the wrong type must not freeze the whole view.
        for job in admin.list(place, filter).unwrap_or_default() {
            if job.error_class().is_some() && recent.iter().all(|other| other.stored != job.stored) {
                recent.insert(recent.partition_point(|other| other.failed_at() > job.failed_at()), job);
            }
        }
    }
    recent.truncate(20);
    recent
}

fn tenths(value: u64) -> String {
    if value < 100 && !value.is_multiple_of(10) {
        format!("{}.{}", value / 10, value % 10)
    } else {
        (value / 10).to_string()
    }
}

/// Adds the latest values that fit to a label, scaled to the highest. Only zero gets the lowest bar.
fn sparkline(values: &[u64], width: usize, mut label: String) -> String {
    let values = &values[values.len().saturating_sub(width)..];
    let highest = u128::from(values.iter().copied().max().unwrap_or(0).max(1));
    let bar = |value: &u64| {
        ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(u128::from(*value) * 7).div_ceil(highest) as usize]
    };
    label.extend(values.iter().map(bar));
    label
}
