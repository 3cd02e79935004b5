//! The same random histories on a harness and on Redis must look the same to a user.
//!
//! A history is some days. On each, jobs are pushed, perhaps a night passes, and all that is due runs.
//! `STDQ_HISTORY_SEEDS=100..200` tries others.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fmt};

use stdq::testing::Harness;
use stdq::{
    Batch, Client, Context, Failure, Handlers, Job, JobResult, Limit, Order, Request, Unique,
};

use crate::support::{Dice, Folder, Redis, wait_until};

const DAYS: usize = 5;
const DAY: Duration = hours(24);

const fn hours(count: u64) -> Duration {
    Duration::from_secs(count * 3600)
}

/// Its arguments are a key, a number that tells it from all others, and a seed for what it does.
type Step = Job<(u32, u32, u32)>;

const PLAIN: Step = step("PlainJob");
/// Redis would take an unordered job of the same class for another client's.
const ORDERED: Step = step("OrderedJob");
const CALLBACK: Job<usize> = Job::new("CallbackJob");
/// These are pushed as by a client that does not know their options.
const FOREIGN: [Step; 3] = [
    step("ForeignUniqueJob")
        .unique(Unique::until_done(hours(300)).by("0"))
        .keep(hours(30)),
    step("ForeignExpiringJob").expires_in(hours(6)),
    step("ForeignOrderedJob").ordered_by("0").keep(hours(300)),
];

thread_local! {
    /// Of the job that runs on this thread.
    static NUMBER: Cell<u32> = const { Cell::new(0) };
}

/// Retries are due after all that is scheduled, as a scheduler that is late promotes them.
const fn step(class: &'static str) -> Step {
    Job::new(class)
        .retries(1)
        .backoff(|_| hours(12) + apart(NUMBER.get()))
}

/// Keeps jobs' due times in an order that does not depend on the speed of the test.
fn apart(number: u32) -> Duration {
    Duration::from_secs(60) * number
}

/// What a user has seen, and the ids by which to ask for more.
#[derive(Default)]
struct Story {
    /// Ordered jobs come from one kind of client. With both kinds, Redis sends them all through
    /// admission, which moves them among the jobs of other keys.
    has_foreign_orders: bool,
    seen: Vec<String>,
    /// Each push's jid, by the job's number.
    jids: Vec<Option<String>>,
    batches: Vec<String>,
    /// The jobs that have run so far, by jid.
    ran: Vec<(String, u32)>,
    /// Each callback, and after how many runs it came. Batches that end together call back in any order.
    callbacks: BTreeSet<(usize, usize)>,
}

impl Story {
    fn note(&mut self, line: fmt::Arguments) {
        self.seen.push(line.to_string());
    }

    fn arguments(&mut self, dice: &mut Dice) -> (u32, u32, u32) {
        self.jids.push(None);
        let number = self.jids.len() as u32 - 1;
        (dice.below(2) as u32, number, dice.below(1 << 30) as u32)
    }

    /// A job with any mix of options that can be pushed, and its number.
    fn request(&mut self, dice: &mut Dice) -> (u32, Request) {
        let arguments = self.arguments(dice);
        let (key, number, _) = arguments;
        let (span, later) = (hours(dice.pick(&[6, 30, 300])), hours(1) + apart(number));
        let kind = dice.below(8);
        let is_ordered = kind != 0 && !self.has_foreign_orders && dice.one_in(3);
        let mut job = if is_ordered { &ORDERED } else { &PLAIN }.with(arguments);
        let kinds = [
            Unique::debounce(later),
            Unique::until_started(span),
            Unique::until_done(span),
            Unique::until_ttl(span),
        ];
        if let Some(unique) = kinds.get(kind) {
            job = job.unique(*unique).unique_key(format!("{kind}:{key}"));
        }
        if is_ordered {
            let order = Order::by("0");
            job = job.ordered(if dice.one_in(4) {
                order.stop_on_death()
            } else {
                order
            });
        }
        if dice.one_in(2) {
            job = job.keep(hours(dice.pick(&[6, 30, 300])));
        }
        if dice.one_in(5) {
            job = job.expires_in(hours(6));
        }
        if dice.one_in(5) {
            job = job.delay(later);
        }
        self.note(format_args!("made {job:?}"));
        (number, job)
    }

    fn push(&mut self, client: &Client, jobs: Vec<(u32, Request)>, batch: Option<Batch>) {
        let (numbers, requests): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let pushed = match batch {
            Some(batch) => client.push_batch(batch, requests),
            None => client.push_all(requests),
        };
        let Ok(pushed) = pushed else {
            return self.note(format_args!("refused {numbers:?}"));
        };
        for (number, job) in numbers.into_iter().zip(pushed) {
            self.jids[number as usize] = job.jid().map(String::from);
            let (owner, is_duplicate) = (self.name(job.jid().unwrap()), job.is_duplicate());
            self.note(format_args!(
                "pushed {number} as {owner:?}, duplicate: {is_duplicate}"
            ));
        }
    }

    fn push_some(&mut self, client: &Client, dice: &mut Dice, parent: Option<&str>) {
        let jobs = Vec::from_iter((0..dice.below(4)).map(|_| self.request(dice)));
        if dice.one_in(2) {
            return self.push(client, jobs, None);
        }
        let mut batch = Batch::new("some")
            .on_complete(CALLBACK.with(2 * self.batches.len()))
            .on_success(CALLBACK.with(2 * self.batches.len() + 1));
        if let Some(parent) = parent {
            batch = batch.inside(parent);
        }
        self.batches.push(batch.id().to_owned());
        self.push(client, jobs, Some(batch));
    }

    fn push_foreign(&mut self, client: &Client, dice: &mut Dice) {
        let arguments = self.arguments(dice);
        let classes = 2 + usize::from(self.has_foreign_orders);
        let job = Request::new(FOREIGN[dice.below(classes)].class(), arguments);
        self.push(client, vec![(arguments.1, job)], None);
    }

    /// Jids are random, so a job is known by the first number that had its jid.
    fn name(&self, jid: &str) -> Option<u32> {
        let pushed = self.jids.iter().position(|it| it.as_deref() == Some(jid));
        let ran = || self.ran.iter().find(|(it, _)| it == jid).map(|it| it.1);
        pushed.map(|number| number as u32).or_else(ran)
    }

    fn run(&mut self, cx: &Context, number: u32, seed: u32) -> JobResult {
        NUMBER.set(number);
        self.ran.push((cx.jid().to_owned(), number));
        self.note(format_args!("ran {number}, attempt {}", cx.attempt()));
        let dice = &mut Dice(u64::from(seed + 8 * cx.attempt() + cx.snoozes()));
        if dice.one_in(6) {
            self.push_some(cx.client(), dice, cx.batch().as_deref());
        }
        if dice.one_in(4) {
            let job = self.request(dice).1;
            cx.then(match cx.batch().filter(|_| dice.one_in(2)) {
                Some(id) => job.batch(&id),
                None => job,
            })?;
        }
        if dice.one_in(3) {
            cx.progress(cx.attempt().into(), 2);
        }
        match dice.below(12) {
            0 | 1 => Err(Failure::retry(format_args!("attempt {}", cx.attempt()))),
            2 => Err(Failure::kill("killed")),
            3 => Err(Failure::discard("discarded")),
            4 => Err(Failure::snooze(hours(1) + apart(number))),
            5..9 => Ok(cx.set_result(number)?),
            _ => Ok(()),
        }
    }

    fn look(&mut self, client: &Client) {
        self.seen.push(format!("callbacks: {:?}", self.callbacks));
        for (number, jid) in self.jids.clone().into_iter().enumerate() {
            if let Some(mut status) = jid.and_then(|jid| client.status(&jid).unwrap()) {
                status.jid.clear();
                self.note(format_args!("job {number}: {status:?}"));
            }
        }
        for (index, id) in self.batches.clone().iter().enumerate() {
            let batch = client.batch(id).unwrap();
            let counts = batch.map(|it| [it.total, it.pending, it.failed]);
            let results = client.batch_results(id).unwrap().into_iter();
            let mut results =
                Vec::from_iter(results.map(|(jid, it)| (self.name(&jid), it.to_string())));
            results.sort();
            self.note(format_args!("batch {index}: {counts:?} {results:?}"));
        }
    }
}

type Shared = Arc<Mutex<Story>>;

fn handlers(story: &Shared) -> Handlers<Shared> {
    let mut handlers = Handlers::new(story.clone()).on(&CALLBACK, |story, _, number| {
        let story = &mut *story.lock().unwrap();
        story.callbacks.insert((number, story.ran.len()));
        Ok(())
    });
    for job in FOREIGN.iter().chain([&PLAIN, &ORDERED]) {
        handlers = handlers.on(job, |story, cx, (_, number, seed)| {
            story.lock().unwrap().run(cx, number, seed)
        });
    }
    handlers
}

trait World {
    fn client(&self) -> Client;
    fn pass_a_night(&mut self);
    fn drain(&self);
}

impl World for Harness<Shared> {
    fn client(&self) -> Client {
        self.client().clone()
    }

    fn pass_a_night(&mut self) {
        self.advance(DAY);
    }

    fn drain(&self) {
        self.drain();
    }
}

struct Real {
    redis: Redis,
    folder: Folder,
    story: Shared,
    nights: u64,
}

impl Real {
    fn new(story: &Shared) -> Self {
        let folder = Folder::new();
        Self {
            redis: Redis::start_with_clock(&folder.write("offset", "+0")),
            folder,
            story: story.clone(),
            nights: 0,
        }
    }
}

impl World for Real {
    /// A delayed push has it read Redis's clock, with which it then stamps all jobs.
    fn client(&self) -> Client {
        let client = self.redis.client();
        client.push(CALLBACK.with(0).delay(100 * DAY)).unwrap();
        client
    }

    /// A worker of another queue promotes what is due, so that no job's run races with that.
    fn pass_a_night(&mut self) {
        let now = || self.redis.texts(&["TIME"])[0].parse::<u64>().unwrap();
        let (before, day) = (now(), DAY.as_secs());
        self.nights += 1;
        self.folder
            .write("offset", format!("+{}", self.nights * day));
        wait_until("the clock to step", || now() >= before + day);
        let idle = handlers(&self.story);
        self.redis
            .drain_with(idle, |worker| worker.queue("another"));
    }

    /// The limit has each job acked before the next is fetched, which is how a harness goes.
    fn drain(&self) {
        self.redis.drain_with(handlers(&self.story), |worker| {
            let worker = worker.concurrency(1).queue("default");
            worker.queue_limit("default", Limit::concurrent(1))
        });
    }
}

fn live(seed: u64, story: &Shared, world: &mut dyn World) -> Vec<String> {
    let dice = &mut Dice(seed);
    story.lock().unwrap().has_foreign_orders = seed % 3 == 2;
    for _ in 0..DAYS {
        let client = world.client();
        for _ in 0..4 {
            story.lock().unwrap().push_some(&client, dice, None);
            story.lock().unwrap().push_foreign(&client, dice);
        }
        if !dice.one_in(4) {
            world.pass_a_night();
        }
        world.drain();
        story.lock().unwrap().look(&world.client());
    }
    story.lock().unwrap().seen.clone()
}

#[test]
fn a_harness_and_redis_tell_the_same_story() {
    let seeds = env::var("STDQ_HISTORY_SEEDS").unwrap_or("2..5".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let (story, real_story) = (Shared::default(), Shared::default());
        let mut harness = Harness::new(handlers(&story)).unwrap();
        let told = live(seed, &story, &mut harness);
        let real = live(seed, &real_story, &mut Real::new(&real_story));
        let alike = told.iter().zip(&real).take_while(|(a, b)| a == b).count();
        assert!(
            told == real,
            "seed {seed}, after:\n{}\nthe harness: {:?}\nRedis:       {:?}",
            told[..alike].join("\n"),
            told.get(alike),
            real.get(alike),
        );
        assert!(real.iter().filter(|line| line.starts_with("ran")).count() > 20);
    }
}
