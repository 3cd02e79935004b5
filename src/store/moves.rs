//! Building moves and sending them. `lua/steps.lua` says what a move is.

use std::mem;

use super::script::{Part, Parts};
use super::{Groups, Holder, Keys, Packed, Store};
use crate::clock::Moment;
use crate::error::{Error, ErrorKind, Result};
use crate::redis::{Command, Connection, Reply, Script, Word};

/// Lua's `unpack` fails at 8,000 values. Pairs and triples both divide this.
const MAX_WORDS: usize = 996;
/// Some servers limit the arguments of a call.
const MAX_APART: usize = 1536;

/// Moves that run in one atomic call. Each writes a job's new place before it removes the old one.
pub(crate) struct Moves<'a> {
    store: &'a Store,
    pub keys: &'a Keys,
    pub now: Moment,
    /// Who makes the moves.
    pub author: &'a str,
    parts: Parts,
    packed: Packed,
    apart: Command,
}

/// Moves that are ready to be sent.
pub(super) struct Call {
    script: &'static Script,
    moves: Command,
    apart: Command,
}

/// The handle to one move's result.
#[must_use]
pub(crate) struct Answer<T> {
    position: usize,
    read: fn(Reply) -> T,
}

/// The results of a call's moves.
pub(crate) struct Answers(Vec<Reply>);

impl Store {
    pub(crate) fn moves(&self) -> Moves<'_> {
        Moves {
            store: self,
            keys: &self.keys,
            now: self.clock.now(),
            author: "stdq",
            parts: Parts::new(),
            packed: Packed::new(),
            apart: Command::default(),
        }
    }

    pub(crate) fn adding_moves(&self) -> Moves<'_> {
        let mut moves = self.moves();
        moves.refuse_when_full();
        moves
    }

    pub(super) fn moves_by<'a>(&'a self, holder: &'a Holder) -> Moves<'a> {
        Moves {
            author: &holder.identity,
            ..self.moves()
        }
    }

    pub(super) fn send(&self, connection: &mut Connection, call: &Call) -> Result<Answers> {
        self.run(connection, call.script, &[&call.moves, &call.apart])
    }

    fn run(&self, connection: &mut Connection, it: &Script, args: &[&Command]) -> Result<Answers> {
        let reply = it.run(connection, &self.keys.layout(), args)?;
        let mut results = reply.into_items();
        for said in results.next().unwrap_or_default().into_texts() {
            let complaint = format!("Redis said: {said}");
            self.complain(Error::new(ErrorKind::Refused, complaint));
        }
        Ok(Answers(results.collect()))
    }
}

/// For the functions that stand for one step each.
impl Moves<'_> {
    /// None of the moves runs if Redis has reached its `maxmemory`.
    pub(super) fn refuse_when_full(&mut self) {
        self.parts.refuse_when_full();
    }

    /// For a step that is in this part of the Lua.
    pub(crate) fn using(&mut self, part: &'static Part) -> &mut Self {
        self.parts.add(part);
        self
    }

    pub(crate) fn step(&mut self, words: &[&dyn Word]) -> &mut Self {
        self.open_step(words).close_list();
        self
    }

    /// Sends a payload as an argument of its own, and returns its index in `ARGV`. Redis's Lua hashes
    /// every byte of every string, so among the steps it would cost twice as much.
    pub(super) fn apart(&mut self, payload: &[u8]) -> usize {
        self.apart.push(&[payload]);
        self.apart.len() + 1
    }

    /// Adds a word to a row that Lua's `payload_of` turns into this payload.
    pub(crate) fn add_payload(&mut self, row: &mut Packed, payload: &[u8]) {
        match self.apart.len() < MAX_APART {
            true => row.number(self.apart(payload)),
            false => row.words(&[&payload]),
        };
    }

    /// A step with some more words.
    pub(crate) fn long_step(&mut self, head: &[&dyn Word], tail: &[impl Word]) -> &mut Self {
        let step = self.open_step(head);
        for word in tail {
            word.add_to(step);
        }
        step.close_list();
        self
    }

    /// As many steps as it takes to apply `head` to all the items.
    pub(crate) fn step_over(&mut self, head: &[&dyn Word], items: &[impl Word]) -> &mut Self {
        for chunk in items.chunks(MAX_WORDS) {
            self.long_step(head, chunk);
        }
        self
    }

    /// A step of `part` that takes a list of any length as its last argument. With an empty list
    /// there is no step.
    pub(crate) fn bulk_step(
        &mut self,
        part: &'static Part,
        head: &[&dyn Word],
        list: &Packed,
    ) -> &mut Self {
        if list.len() > 0 {
            let step = self.using(part).open_step(head);
            step.append(list);
            step.close_list();
        }
        self
    }

    /// Such a step for each group, with its word and its rows.
    pub(crate) fn grouped_steps(&mut self, part: &'static Part, name: &str, groups: &Groups) {
        for (word, rows) in &groups.0 {
            self.bulk_step(part, &[&name, word], rows);
        }
    }

    /// A step whose last argument is a list of texts, which may be empty.
    pub(super) fn step_with_list(&mut self, head: &[&dyn Word], list: &[&str]) -> &mut Self {
        let words = Vec::from_iter(list.iter().map(|word| word as &dyn Word));
        let step = self.open_step(head);
        step.list(&words);
        step.close_list();
        self
    }

    /// A step that takes other steps as its last argument.
    pub(crate) fn outer_step(
        &mut self,
        head: &[&dyn Word],
        steps: &mut dyn FnMut(&mut Self),
    ) -> &mut Self {
        self.open_step(head).open_list();
        steps(self);
        self.packed.close_list();
        self.packed.close_list();
        self
    }

    fn open_step(&mut self, head: &[&dyn Word]) -> &mut Packed {
        self.open_move();
        self.packed.open_list();
        self.packed.words(head)
    }

    fn open_move(&mut self) {
        if self.packed.depth() == 0 {
            self.packed.open_list();
        }
    }
}

impl Moves<'_> {
    /// Ends one move. The next step starts another.
    pub(crate) fn end(&mut self) -> &mut Self {
        self.open_move();
        self.packed.close_list();
        self
    }

    /// Ends one move, whose result is then to be had from the call's answers.
    pub(crate) fn answer<T>(&mut self, read: fn(Reply) -> T) -> Answer<T> {
        self.end();
        let position = self.packed.len() - 1;
        Answer { position, read }
    }

    /// The handle to the result of the move that has just ended.
    pub(crate) fn last_answer(&self) -> Answer<Reply> {
        Answer {
            position: self.packed.len() - 1,
            read: |reply| reply,
        }
    }

    pub(super) fn into_call(self) -> Call {
        Call {
            script: self.parts.script(),
            moves: Command::of_one(self.packed.bytes()),
            apart: self.apart,
        }
    }

    pub(crate) fn send(&self, connection: &mut Connection) -> Result<Answers> {
        let moves = Command::of_one(self.packed.bytes());
        self.store
            .run(connection, self.parts.script(), &[&moves, &self.apart])
    }

    /// Sends them with a token.
    pub(crate) fn answers(&self) -> Result<Answers> {
        self.store.with(|connection| self.send(connection))
    }

    /// For moves that are all alike: each one's result, or a `Reply::Error` if it failed.
    pub(crate) fn apply_each(&self) -> Result<Vec<Reply>> {
        self.answers().map(|answers| answers.0)
    }

    /// Like `apply_each`, but the first move that failed is an error. The others have still run.
    pub(crate) fn apply(&self) -> Result<Reply> {
        let checked = self.apply_each()?.into_iter().map(Reply::checked);
        checked.collect::<Result<_>>().map(Reply::Array)
    }

    /// The result of a lone move.
    pub(crate) fn apply_one(&self) -> Result<Reply> {
        let [result] = self.apply()?.into_parts();
        Ok(result)
    }
}

impl Answers {
    /// The error is the move's own. A move that a precondition kept from running reads as nil.
    pub(crate) fn take<T>(&mut self, answer: Answer<T>) -> Result<T> {
        let reply = self.0.get_mut(answer.position).map(mem::take);
        reply.unwrap_or_default().checked().map(answer.read)
    }

    /// The errors of the moves whose results nobody has taken.
    pub(crate) fn other_errors(self) -> impl Iterator<Item = Error> {
        self.0.into_iter().filter_map(|reply| reply.checked().err())
    }
}
