//! The Lua that runs a call's moves. Redis defines all of a script's functions anew at each call, so
//! a call gets a script with only the parts that its steps are in.

use std::ptr;
use std::sync::Mutex;

use crate::redis::Script;
use crate::util::threads::lock;

/// The code in these files, as one text.
macro_rules! lua {
    ($($path:literal),+ $(,)?) => {
        $crate::util::embed::stripped!(concat!($(include_str!($path)),+), "--")
    };
}
pub(crate) use lua;

/// Some Lua that defines steps. It may use the functions of the parts that it needs.
pub(crate) struct Part {
    pub needs: &'static [&'static Part],
    pub source: &'static str,
}

/// The first line for moves that add jobs, which a full Redis refuses.
static REFUSED_WHEN_FULL: Part = Part {
    needs: &[],
    source: "#!lua\n",
};
/// For all others. Without the flag, a full Redis could never be drained.
static RUNS_WHEN_FULL: Part = Part {
    needs: &[],
    source: "#!lua flags=allow-oom\n",
};
static ALWAYS: Part = Part {
    needs: &[],
    source: lua!("lua/steps.lua"),
};
const RUN: &str = lua!("lua/run.lua");

/// The parts of one script, in their order.
pub(super) struct Parts(Vec<&'static Part>);

impl Parts {
    pub(super) fn new() -> Self {
        Self(vec![&RUNS_WHEN_FULL, &ALWAYS])
    }

    pub(super) fn refuse_when_full(&mut self) {
        self.0[0] = &REFUSED_WHEN_FULL;
    }

    pub(super) fn add(&mut self, part: &'static Part) {
        if !self.0.iter().any(|other| ptr::eq(*other, part)) {
            for needed in part.needs {
                self.add(needed);
            }
            self.0.push(part);
        }
    }

    pub(super) fn script(&self) -> &'static Script {
        static SCRIPTS: Mutex<Vec<(Parts, &Script)>> = Mutex::new(Vec::new());
        let mut scripts = lock(&SCRIPTS);
        if let Some((_, script)) = scripts.iter().find(|(parts, _)| parts == self) {
            return script;
        }
        let sources = self.0.iter().map(|part| part.source).chain([RUN]);
        let source = Vec::from_iter(sources.map(str::as_bytes)).leak();
        let script = Box::leak(Box::new(Script::new(source)));
        scripts.push((Self(self.0.clone()), script));
        script
    }
}

impl PartialEq for Parts {
    fn eq(&self, other: &Self) -> bool {
        let address = |part: &&Part| ptr::from_ref(*part);
        self.0.iter().map(address).eq(other.0.iter().map(address))
    }
}
