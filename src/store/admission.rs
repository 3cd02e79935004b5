//! Admission: a job that lacks the marks of its options passes once through the capabilities'
//! `pushed` hooks, where it stands in its queue. `lua/admission.lua` is its other half.

use std::time::Duration;

use super::fetch::SCREEN;
use super::jobs::BACKLOG;
use super::moves::Call;
use super::push::{ADD, Duplicates, why_refused};
use super::{Answer, Holder, Moves, Packed, Part, Store, keys, lua};
use crate::capabilities;
use crate::clock::milliseconds;
use crate::error::{Error, Result};
use crate::job::{Entry, Payload, Place};
use crate::redis::{Connection, Reply};

/// How far into a queue one admission looks, or up to four times as far if it finds few jobs to admit.
const MAX_JOBS: usize = 512;
/// How many classes Redis remembers as admitted, and for how long after the last admission.
const MAX_CLASSES: i64 = 64;
const CLASSES_LAST: Duration = Duration::from_secs(30 * 86_400);
/// How long other workers leave the jobs that one has read to that one.
pub(crate) const ADMITTERS_TURN: Duration = Duration::from_millis(100);

static ADMISSION: Part = Part {
    needs: &[&SCREEN, &ADD, &BACKLOG],
    source: lua!("lua/admission.lua"),
};

keys! {
    /// Counter of the jobs that admission dropped as duplicates.
    #[cfg(feature = "admin")]
    duplicates() = own "stat:duplicates";
    /// Sorted set of "<queue>\n<class>", by when such a job was last admitted.
    admitted_classes() = own "admitted";
}

/// A job that the screen has picked.
pub(crate) struct Picked {
    /// From the front of its queue, which is 1.
    place: usize,
    pub bytes: Vec<u8>,
}

/// What a worker has decided on such a job.
pub(crate) enum Decision {
    /// With the names of the marks that it had before, one after the other.
    Admit(Entry, String),
    /// It needs nothing. This payload gets past the screen.
    Pass(String),
    /// This payload goes to where it would be, had it not been pushed to the front. Such a decision
    /// must be carried out alone.
    SendBack(Payload),
    Bury(Payload),
    /// For what is no job.
    BuryAsItIs,
}

pub(crate) enum Admission {
    Written {
        /// For each job that was admitted, the jid of the one that it duplicates, if any.
        originals: Vec<Option<String>>,
        /// The jobs behind, in the places that they will have when a fetch next stops.
        next: Vec<Picked>,
    },
    /// The queue's front has changed since it was read, so nothing was written.
    Overtaken,
    /// Nothing was written, because of one of the jobs.
    Refused(Error),
}

#[derive(Clone, Copy)]
pub(crate) struct AdmissionPlan<'a> {
    pub queue: &'a str,
    pub jobs: &'a [(Picked, Decision)],
    pub screens: &'a [&'a str],
    /// Those whose own options the jobs lacked.
    pub classes: &'a [&'a str],
    /// Whether the same call is to read the next jobs.
    pub reads_on: bool,
}

/// Decisions that are ready to be carried out.
pub(crate) struct Admitting {
    call: Call,
    refusal: Answer<Reply>,
    duplicates: Duplicates,
    next: Option<Answer<Option<Vec<Picked>>>>,
}

impl Store {
    /// `None` while another worker is at it.
    pub(crate) fn read_unadmitted(
        &self,
        connection: &mut Connection,
        holder: &Holder,
        queue: &str,
        screens: &[&str],
    ) -> Result<Option<Vec<Picked>>> {
        let mut look = self.moves_by(holder);
        let found = look.use_screens(screens).read_unadmitted(queue);
        look.send(connection)?.take(found)
    }

    /// The queues and classes that workers have lately had to admit. A worker that starts screens
    /// them at once, since a job that it fetched unawares could be parted from its duplicates.
    pub(crate) fn read_admitted_classes(&self) -> Result<Vec<(String, String)>> {
        let mut look = self.moves();
        look.step(&[&"reply", &"ZRANGE", &self.keys.admitted_classes(), &0, &-1])
            .end();
        let split = |text: &String| text.split_once('\n').map(|(a, b)| (a.into(), b.into()));
        let members = look.apply_one()?.into_texts();
        Ok(members.iter().filter_map(split).collect())
    }

    pub(crate) fn prepare_admission(&self, holder: &Holder, plan: &AdmissionPlan) -> Admitting {
        let AdmissionPlan {
            queue,
            jobs,
            screens,
            ..
        } = *plan;
        let mut moves = self.moves_by(holder);
        let (mut rows, mut links, mut admitted) = (Packed::new(), Packed::new(), Vec::new());
        let mut old_marks = Vec::new();
        for (row, (job, decision)) in (1..).zip(jobs) {
            let replacement = match decision {
                Decision::Pass(payload) => payload,
                _ => "",
            };
            moves.add_payload(rows.number(job.place), &job.bytes);
            rows.words(&[&replacement]);
            if let Decision::Admit(entry, marks) = decision {
                admitted.push(entry.clone());
                old_marks.push(marks);
                links.row(row, &[marks]);
            }
        }

        moves.precondition().use_screens(screens);
        moves.bulk_step(&ADMISSION, &[&"begin_admission", &queue], &rows);
        moves.expect_places(&admitted);
        let is_buried = |it: &Decision| matches!(it, Decision::Bury(_) | Decision::BuryAsItIs);
        if jobs.iter().any(|(_, decision)| is_buried(decision)) {
            moves.expect_sorted_set(&self.keys.dead());
        }
        for capability in capabilities::ALL {
            // One that had the mark has passed this check when it was pushed.
            let is_new = |marks: &str| !capability.field().is_some_and(|it| marks.contains(it));
            let new = admitted.iter().zip(&old_marks).filter(|it| is_new(it.1));
            capability.check_push(&mut moves, &mut new.map(|(job, _)| job));
        }
        let refusal = moves.answer(|reply| reply);
        moves.add_admitted(&admitted, &links).bury_refused(jobs);
        if let [(_, Decision::SendBack(job))] = jobs {
            moves.step(&[&"send_back", &job.text(), &job.class()]);
        }
        moves.step(&[&"end_admission"]);
        moves.note_admitted_classes(queue, plan.classes);
        Admitting {
            refusal,
            duplicates: moves.duplicates_among(&admitted),
            next: plan.reads_on.then(|| moves.read_unadmitted(queue)),
            call: moves.into_call(),
        }
    }

    /// Carries out all of the decisions or none.
    pub(crate) fn admit(&self, connection: &mut Connection, it: Admitting) -> Result<Admission> {
        let mut answers = self.send(connection, &it.call)?;
        let originals = match answers.take(it.refusal) {
            Ok(Reply::Nil) => it.duplicates.originals(&mut answers),
            Ok(Reply::Integer(2)) => return Ok(Admission::Overtaken),
            Ok(refusal) => Err(why_refused(&refusal)),
            Err(error) => Err(error),
        };
        let next = it.next.and_then(|next| answers.take(next).ok().flatten());
        let mut next = next.unwrap_or_default();
        let fetched_first = next.first().map_or(0, |job| job.place - 1);
        next.iter_mut().for_each(|job| job.place -= fetched_first);
        let written = |originals| Admission::Written { originals, next };
        Ok(originals.map_or_else(Admission::Refused, written))
    }
}

impl Moves<'_> {
    fn use_screens(&mut self, screens: &[&str]) -> &mut Self {
        self.using(&ADMISSION)
            .step_with_list(&[&"use_screens"], screens)
    }

    fn read_unadmitted(&mut self, queue: &str) -> Answer<Option<Vec<Picked>>> {
        let (worker, turn) = (self.author, milliseconds(ADMITTERS_TURN));
        self.step(&[&"read_unadmitted", &queue, &worker, &turn, &MAX_JOBS]);
        self.answer(|found| {
            let picked = |(place, payload): (Reply, Reply)| Picked {
                place: place.integer() as usize,
                bytes: payload.into_bytes(),
            };
            (found != Reply::Integer(0)).then(|| found.into_pairs().map(picked).collect())
        })
    }

    fn note_admitted_classes(&mut self, queue: &str, classes: &[&str]) {
        let (set, now) = (self.keys.admitted_classes(), self.now);
        for class in classes {
            self.step(&[&"try", &"ZADD", &set, &now, &[queue, class].join("\n")]);
        }
        if !classes.is_empty() {
            self.step(&[&"try", &"ZREMRANGEBYRANK", &set, &0, &(-1 - MAX_CLASSES)]);
            self.expire_in(&set, CLASSES_LAST);
        }
    }

    fn add_admitted(&mut self, jobs: &[Entry], links: &Packed) -> &mut Self {
        if !jobs.is_empty() {
            self.begin_adding(jobs)
                .bulk_step(&ADMISSION, &[&"link_admitted"], links);
            for capability in capabilities::ALL {
                capability.pushed(self, jobs);
            }
            self.step(&[&"keep_places"]).step(&[&"place_added"]);
        }
        self
    }

    fn bury_refused(&mut self, jobs: &[(Picked, Decision)]) -> &mut Self {
        for (job, decision) in jobs {
            match decision {
                Decision::Bury(dead) => self.place(Place::Dead, dead.text()),
                Decision::BuryAsItIs => self.bury(&job.bytes),
                Decision::Admit(..) | Decision::Pass(_) | Decision::SendBack(_) => continue,
            };
            // Other jobs are written by now, so nothing may stop the move.
            self.find_one().try_for_job(1, &mut |moves| {
                moves.died_unrun(&job.bytes);
            });
        }
        self
    }
}
