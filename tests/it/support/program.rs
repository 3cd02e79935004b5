//! Running programs.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use super::{Redis, Transcript, wait_for};

/// The `stdq` binary, pointed at this Redis and working in its folder.
pub fn stdq(redis: &Redis, args: &[&str]) -> Command {
    beside(redis, env!("CARGO_BIN_EXE_stdq").as_ref(), args)
}

/// The same for one of the manifest's examples, which is built first.
pub fn example(name: &str, redis: &Redis, args: &[&str]) -> Command {
    static BUILT: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let profile = PathBuf::from(env!("CARGO_BIN_EXE_stdq"))
        .parent()
        .unwrap()
        .to_owned();
    let mut built = BUILT.lock().unwrap();
    if !built.iter().any(|done| done == name) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["build", "--quiet", "--example", name]);
        if cfg!(feature = "openssl") {
            cargo.arg("--features=openssl");
        }
        let build = cargo
            .args(profile.ends_with("release").then_some("--release"))
            .output()
            .unwrap();
        assert!(
            build.status.success(),
            "{}",
            String::from_utf8_lossy(&build.stderr)
        );
        built.push(name.to_owned());
    }
    beside(redis, &profile.join("examples").join(name), args)
}

/// Runs a Ruby script, and returns what it printed.
#[track_caller]
pub fn ruby(redis: &Redis, script: &str) -> String {
    Finished::run(&mut beside(redis, "ruby".as_ref(), &["-W0", "-e", script])).success()
}

/// Any program, pointed at this Redis and working in its folder.
pub fn beside(redis: &Redis, program: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .args(args)
        .env("REDIS_URL", redis.url())
        .current_dir(redis.folder.path());
    for variable in [
        "QUEUE",
        "QUEUES",
        "SIDEKIQ_COUNT",
        "NOTIFY_SOCKET",
        "REDIS_PROVIDER",
        "STDQ_CONFIG",
        "STDQ_FORMAT",
        "STDQ_NAMESPACE",
        "STDQ_TLS_CA",
        "STDQ_TLS_CERT",
        "STDQ_TLS_INSECURE",
        "STDQ_TLS_KEY",
    ] {
        command.env_remove(variable);
    }
    command
}

/// A running program, which is killed when it is dropped.
pub struct Program {
    child: Child,
    readers: Vec<JoinHandle<()>>,
    pub out: Transcript,
    pub err: Transcript,
}

impl Program {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.unwrap_or_else(|cause| {
            panic!(
                "cannot start {:?}: {cause}; tests/run installs what the tests need",
                command.get_program()
            )
        });
        let out = Transcript::default();
        let err = Transcript::default();
        let copy = |mut from: Box<dyn io::Read + Send>, mut to: Transcript| {
            thread::spawn(move || drop(io::copy(&mut from, &mut to)))
        };
        let readers = vec![
            copy(Box::new(child.stdout.take().unwrap()), out.clone()),
            copy(Box::new(child.stderr.take().unwrap()), err.clone()),
        ];
        Self {
            child,
            readers,
            out,
            err,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Writes to its input.
    pub fn feed(&mut self, text: &str) {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(text.as_bytes()).unwrap();
    }

    /// Sends a signal such as `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.pid());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Its own pid, and then those of its descendants.
    pub fn family(&self) -> Vec<u32> {
        let mut family = vec![self.pid()];
        let mut searched = 0;
        while let Some(pid) = family.get(searched) {
            let threads = fs::read_dir(format!("/proc/{pid}/task"));
            for thread in threads.into_iter().flatten().flatten() {
                let children = fs::read_to_string(thread.path().join("children"));
                let children = children.unwrap_or_default();
                family.extend(children.split_whitespace().flat_map(str::parse::<u32>));
            }
            searched += 1;
        }
        family
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Closes its input and waits for it to end.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        drop(self.child.stdin.take());
        let status = wait_for("a program to end", || self.child.try_wait().unwrap());
        wait_for("its output to end", || {
            self.readers
                .iter()
                .all(JoinHandle::is_finished)
                .then_some(())
        });
        Finished {
            code: status.code(),
            out: self.out.text(),
            err: self.err.text(),
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if thread::panicking() {
            let tail = |text: String| {
                text.lines()
                    .rev()
                    .take(40)
                    .fold(String::new(), |all, line| format!("{line}\n{all}"))
            };
            eprintln!(
                "--- process {}\n{}{}",
                self.pid(),
                tail(self.out.text()),
                tail(self.err.text())
            );
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Finished {
    #[track_caller]
    pub fn run(command: &mut Command) -> Self {
        Self::with_input(command, b"")
    }

    #[track_caller]
    pub fn with_input(command: &mut Command, input: &[u8]) -> Self {
        let mut program = Program::start(command);
        // It may end without reading it all.
        let _ = program.child.stdin.as_mut().unwrap().write_all(input);
        program.wait()
    }

    /// Its output, given that it succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    /// Its one line of complaint, given that it exited with `code`.
    #[track_caller]
    pub fn complaint(self, code: i32) -> String {
        assert_eq!(
            (self.code, self.err.lines().count()),
            (Some(code), 1),
            "{}{}",
            self.out,
            self.err
        );
        self.err
    }
}
