//! `stdq top`

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::screen::{Frame, Screen};
use super::stats::{Section, sections};
use super::table::Row;
use super::{rows, table};
use crate::admin::{Admin, Filter, Place, Record, Stats};
use crate::cli::Command;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::setting::Setting;
use crate::clock::Moment;
use crate::error::Result;
use crate::log::printable;
use crate::util::sort;

pub(super) const COMMAND: Command = Command {
    name: "top",
    words: "",
    about: "Watch rates, queues, workers and failures live\n\nPress q or Ctrl-C to leave.",
    example: "top\ntop --interval 5",
    flags: &[&[Flag::new(
        "interval",
        "SECONDS",
        "the time between two looks (1)",
    )]],
    run,
};

/// Workers report their counts only every few seconds, so a rate is taken over this long.
const RATE_WINDOW: Duration = Duration::from_secs(5);
const MAX_SAMPLES: usize = 500;
const RECENT_FAILURES: usize = 20;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// What the last looks at Redis found.
#[derive(Default)]
struct View {
    /// Oldest first.
    samples: Vec<Sample>,
    totals: Vec<Row>,
    sections: Vec<Section>,
    /// Why the last look failed.
    trouble: Option<String>,
}

struct Sample {
    at: Moment,
    /// For each of `CHARTS`: the count, and what is drawn of it in tenths.
    counts: [u64; 3],
    tenths: [u64; 3],
}

/// Each one's title and colour. The first two are rates.
const CHARTS: [(&str, &str); 3] = [
    ("processed/s", "32"),
    ("failed/s", "31"),
    ("enqueued", "36"),
];

fn run(call: Call) -> Result<()> {
    let admin = call.admin()?;
    let interval = call
        .read("interval", Setting::span)?
        .unwrap_or(Duration::from_secs(1))
        .max(Duration::from_millis(100));
    let address = printable(&admin.store().server.url);
    let screen = Screen::open()?;
    let mut view = View::default();
    view.look(&admin)?;
    let mut due = Instant::now() + interval;
    loop {
        let mut frame = Frame::new();
        view.draw(&mut frame, &address, admin.now());
        frame.show()?;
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
        let mut sections = sections(admin, Admin::AT_A_GLANCE)?;
        // The longest queues first, since the others may not fit.
        sort::by_key(&mut stats.queues, |queue| Reverse(queue.size));
        sections[0].rows = stats.queues.iter().map(rows::queue).collect();
        sections.push(Section {
            name: "failures",
            rows: recent_failures(admin),
        });
        sections.retain(Section::is_worth_showing);
        self.totals = vec![rows::totals(&stats)];
        self.sections = sections;
        self.sample(&stats);
        Ok(())
    }

    fn sample(&mut self, stats: &Stats) {
        let at = Moment::from(stats.at);
        let counts = [stats.processed, stats.failed, stats.enqueued];
        let before = self
            .samples
            .iter()
            .rfind(|sample| sample.at + RATE_WINDOW <= at)
            .or(self.samples.first());
        let rate = |chart: usize| {
            let Some(before) = before else { return 0 };
            let millis = (at - before.at).as_millis() as u64;
            counts[chart]
                .saturating_sub(before.counts[chart])
                .saturating_mul(10_000)
                / millis.max(1)
        };
        let tenths = [rate(0), rate(1), stats.enqueued.saturating_mul(10)];
        if self.samples.len() == MAX_SAMPLES {
            self.samples.remove(0);
        }
        self.samples.push(Sample { at, counts, tenths });
    }

    fn draw(&self, frame: &mut Frame, address: &str, now: Moment) {
        let width = frame.width;
        match &self.trouble {
            None => frame.add(
                "1",
                &["stdq top  ", &now.iso8601(), "  ", address, "  (q quits)"].concat(),
            ),
            Some(trouble) => frame.add("1;31", &["stale: ", trouble].concat()),
        }
        for line in &table::lines(&self.totals, now, Some(width), None) {
            frame.add("", line);
        }
        for (chart, (title, colour)) in CHARTS.iter().enumerate() {
            frame.add(colour, &self.sparkline(chart, title, width));
        }
        for (section, shown) in self.sections.iter().zip(self.shares(frame.room)) {
            let Section { name, rows } = section;
            let of = if shown < rows.len() {
                format!("{shown} of ")
            } else {
                String::new()
            };
            let caption = format!("{} ({of}{})", name.to_ascii_uppercase(), rows.len());
            let table = table::lines(&rows[..shown], now, Some(width), Some(&caption));
            frame.add(
                "7",
                &format!("{:width$}", if shown == 0 { &caption } else { &table[0] }),
            );
            for line in &table[1..] {
                frame.add("", line);
            }
        }
    }

    /// The latest value, and bars for as many as fit. Only zero gets the lowest bar.
    fn sparkline(&self, chart: usize, title: &str, width: usize) -> String {
        let latest = self.samples.last().map_or(0, |sample| sample.tenths[chart]);
        let mut line = match (latest / 10, latest % 10) {
            (whole @ ..10, tenth @ 1..) => format!("{title:11} {whole:6}.{tenth} "),
            (whole, _) => format!("{title:11} {whole:8} "),
        };
        let samples = &self.samples[self
            .samples
            .len()
            .saturating_sub(width.saturating_sub(line.len()))..];
        let highest = samples
            .iter()
            .fold(1, |highest, sample| sample.tenths[chart].max(highest));
        for sample in samples {
            line.push(BARS[sample.tenths[chart].saturating_mul(7).div_ceil(highest) as usize]);
        }
        line
    }

    /// How many rows each section gets. They take turns, so that a long one hides no other.
    fn shares(&self, height: usize) -> Vec<usize> {
        let mut shares = vec![0; self.sections.len()];
        let mut room = height.saturating_sub(shares.len());
        for turn in 0..height {
            for (share, section) in shares.iter_mut().zip(&self.sections) {
                if turn < section.rows.len() && room > 0 {
                    *share += 1;
                    room -= 1;
                }
            }
        }
        shares
    }
}

/// The newest first. A first retry is due within a minute, so new failures are among the soonest.
fn recent_failures(admin: &Admin) -> Vec<Row> {
    let retries = admin.retries();
    let mut seen = HashSet::new();
    let mut recent = Vec::new();
    let mut add = |job: Record| {
        if job.error_class().is_some() && seen.insert(job.id().into_owned()) {
            recent.push((job.failed_at(), rows::failure(&job, None)));
        }
    };
    let last = Filter::new().reverse().limit(RECENT_FAILURES);
    let soonest = Filter::new().limit(5 * RECENT_FAILURES);
    for (place, filter) in [(retries, &soonest), (retries, &last), (&Place::Dead, &last)] {
        // One key of the wrong type must not freeze the whole view.
        let _ = admin.for_all(place, filter, &mut add);
    }
    sort::by_key(&mut recent, |(time, _)| Reverse(*time));
    let rows = recent.into_iter().map(|(_, row)| row);
    rows.take(RECENT_FAILURES).collect()
}
