//! A job that never ran is never discarded, and the host's trouble is not the job's.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use stdq::json;

use super::*;

/// A job that its first failure would discard.
fn push_fragile(redis: &Redis, class: &'static str, args: Value) {
    let request = Request::new(class, args.to::<Vec<Value>>().unwrap());
    redis.client().push(request.field("retry", false)).unwrap();
}

/// Leaves a process room for only this many more descriptors.
fn limit_descriptors(pid: u32, room: usize) {
    let is_free = |fd: &usize| fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_err();
    let limit = (0..).filter(is_free).nth(room).unwrap();
    let arguments = [format!("--pid={pid}"), format!("--nofile={limit}:")];
    Finished::run(Command::new("prlimit").args(arguments)).success();
}

#[test]
fn a_signal_to_a_whole_service_puts_its_jobs_back_whichever_process_gets_it_first() {
    for (name, worker_is_first) in [("TERM", true), ("TERM", false), ("QUIT", false)] {
        let redis = Redis::start();
        let config = json!({"jobs": {
            "Command": {"command": ["sh", "-c", "echo holding; exec sleep 600"]},
            "Wrapped": {"command": ["sh", "-c", "trap 'exit 143' TERM QUIT; sleep 600 & echo holding; wait"]},
            "Persistent": {"command": ["sh", "-c", "read job; echo holding; exec sleep 600"], "persistent": true},
        }});
        redis.folder.write("stdq.json", config.to_string());
        for class in ["Command", "Wrapped", "Persistent", "RiskyJob"] {
            push_fragile(&redis, class, json!(["hang"]));
        }
        let worker = app(&redis, &["work", "-t", "600"]);
        let fork = await_number(&worker, "holding in ");
        worker.out.await_text("holding", 4);

        let family = [children(worker.pid()), vec![fork]].concat();
        if worker_is_first {
            worker.signal(name);
            worker.out.await_text("stopping", 1);
        }
        let pids: Vec<_> = family.iter().map(u32::to_string).collect();
        let mut kill = Command::new("kill");
        Finished::run(kill.args(["-s", name]).args(pids)).success();
        if !worker_is_first {
            await_end(fork);
            worker.signal(name);
        }

        let log = worker.wait().success();
        let queued = redis.jobs("queue:default");
        assert_eq!(queued.len(), 4, "{log}");
        assert!(queued.iter().all(|job| job["retry_count"].is_null()));
    }
}

#[test]
fn term_to_a_job_alone_is_its_failure() {
    let redis = Redis::start();
    configure(&redis, json!({"command": ["sh", "-c", "kill -TERM $$"]}));
    push(&redis, "A", json!([]));
    drain(&redis);
    assert!(failures(&redis, "retry")[0].contains("SIGTERM"));
}

#[test]
fn commands_that_find_no_descriptors_spend_no_attempt() {
    let redis = Redis::start();
    configure(&redis, json!({"command": "sleep 0.3", "retry": 0}));
    let jobs = (0..600).map(|_| Request::new("A", ()));
    redis.client().push_all(jobs).unwrap();
    let mut work = Command::new("prlimit");
    work.args(["--nofile=512", env!("CARGO_BIN_EXE_stdq"), "work", "-c150"])
        .args(["--redis", &redis.url()])
        .current_dir(redis.folder.path());
    let worker = Program::start(&mut work);
    wait_until("every job to end", || {
        worker.out.count(": done") + worker.out.count(": fail") == 600
    });
    let log = stop(worker);
    assert_eq!(failures(&redis, "dead"), [""; 0]);
    assert!(log.contains("Too many open files"), "{log}");
}

/// A worker of the job `A` that may have 32 threads and processes.
fn short_of_pids(redis: &Redis, concurrency: &str) -> Command {
    // Root has no such limit, so it becomes a user that no other test is. Any other user's count
    // starts afresh in a user namespace.
    let is_root = fs::metadata("/proc/self").unwrap().uid() == 0;
    let become_another = if is_root {
        format!("setpriv --reuid={}", redis.port)
    } else {
        "unshare --user".into()
    };
    let program = redis.folder.file("stdq");
    fs::copy(env!("CARGO_BIN_EXE_stdq"), &program).unwrap();
    let mut work = Command::new("env");
    work.args(become_another.split(' '))
        .args(["prlimit", "--nproc=32", &program, "work", concurrency])
        .args(["--job=A=sleep 0.05", "--redis", &redis.url()])
        .current_dir(redis.folder.path());
    work
}

#[test]
fn commands_that_find_no_pids_take_those_of_idle_threads() {
    for concurrency in ["-c25", "-c40"] {
        let redis = Redis::start_on_tcp(&[]);
        let jobs = (0..150).map(|_| Request::new("A", ()).retries(0));
        redis.client().push_all(jobs).unwrap();
        let mut work = short_of_pids(&redis, concurrency);
        let log = Finished::run(work.arg("--until-empty")).success();
        assert!(log.contains("slowing down"), "{log}");
        assert_eq!(log.matches(": done").count(), 150, "{log}");
    }
}

#[test]
fn a_worker_whose_threads_hold_all_its_pids_connects_again() {
    let redis = Redis::start_on_tcp(&[]);
    let worker = crate::support::Program::start(&mut short_of_pids(&redis, "-c40"));
    worker.out.await_text("cannot start a thread", 1);
    redis.call(&["CLIENT", "KILL", "TYPE", "normal"]);
    redis.client().push(Request::new("A", ())).unwrap();
    worker.out.await_text(": done", 1);
}

#[test]
fn a_job_that_never_finds_descriptors_is_put_back_and_in_the_end_is_dead() {
    for (class, starves_the_template) in [("A", false), ("RiskyJob", false), ("RiskyJob", true)] {
        let redis = Redis::start();
        let command = json!({"command": "cat", "persistent": true});
        configure(&redis, command);
        push(&redis, "PlainJob", json!(["nothing"]));
        let worker = app(&redis, &["work", "-c1", "--tokens=1"]);
        worker.out.await_text(": done", 1);
        wait_until("the worker to wait for jobs", || {
            let clients = redis.call(&["CLIENT", "LIST"]);
            clients.as_str().unwrap().contains(" flags=t")
        });
        if starves_the_template {
            limit_descriptors(children(worker.pid())[0], 0);
        } else {
            limit_descriptors(worker.pid(), 2);
        }

        let job = Request::new(class, "nothing".to_owned()).field("retry", false);
        let client = redis.client();
        client
            .push(job.clone().field("stdq_shortages", 14))
            .unwrap();
        let waiting = redis.await_jobs("schedule", 1);
        assert!(waiting[0]["retry_count"].is_null());
        client.push(job.field("stdq_shortages", 15)).unwrap();
        assert_eq!(
            redis.await_jobs("dead", 1)[0]["error_class"],
            json!("HostShortage")
        );
    }
}

#[test]
fn only_a_kill_for_memory_in_the_workers_own_group_excuses_a_job() {
    // Stand-ins for the kernel's counts of such kills, which only this container sees.
    const SETUP: &str = "mkdir -p groups/memory
        for count in vmstat groups/memory.events groups/memory/memory.oom_control; do echo oom_kill 7 >$count; done
        mount --bind vmstat /proc/vmstat; mount --bind groups /sys/fs/cgroup";
    const OURS: &str = "groups/memory.events groups/memory/memory.oom_control";
    for (class, victim, counts) in [
        ("A", "$$", OURS),
        ("RiskyJob", "$PPID", OURS),
        ("A", "$$", ""),
    ] {
        let redis = Redis::start();
        let once = format!(
            "mkdir killed || exit 0; echo oom_kill 8 | tee vmstat {counts}; kill -KILL {victim}"
        );
        push_fragile(&redis, class, json!([once]));
        let work = ["work", "--until-empty", "--job=A=sh -c {0}"];
        let log = hosting::contained(&redis, SETUP, &work).0.wait().success();
        let was_excused = log.contains("the kernel killed") && log.contains(": done");
        assert_eq!(was_excused, counts == OURS, "{log}");
    }
}

#[test]
fn no_job_inherits_the_http_password() {
    let redis = Redis::start();
    let show = "echo password=${STDQ_WEB_PASSWORD-unset}";
    for class in ["A", "RiskyJob"] {
        push(&redis, class, json!([show]));
    }
    let work = ["work", "--until-empty", "--metrics=0", "--job=A=sh -c {0}"];
    let mut work = example("forks", &redis, &work);
    let log = Finished::run(work.env("STDQ_WEB_PASSWORD", "s3cret")).success();
    assert_eq!(log.matches("password=unset").count(), 2, "{log}");
}

#[test]
fn a_job_that_never_ran_is_dead_although_its_retries_are_off() {
    let redis = Redis::start();
    let script = redis.folder.write("script", "#!/no/such/interpreter\n");
    fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    let config = json!({"jobs": {
        "NoInterpreter": {"command": "./script"},
        "NotFound": {"command": "sh -c no-such-program"},
        "NoArgument": {"command": "echo {3}"},
        "NoLibrary": {"command": "sh -c 'exit 1'", "persistent": true},
        "Ran": {"command": "false"},
    }});
    redis.folder.write("stdq.json", config.to_string());
    redis.folder.write("fault", "after_fork");
    let unrun = [
        "NoArgument",
        "NoInterpreter",
        "NoLibrary",
        "NotFound",
        "RecordJob",
        "RiskyJob",
        "Unknown",
    ];
    for class in unrun.into_iter().chain(["Ran"]) {
        push_fragile(&redis, class, json!(["nothing"]));
        let request = Request::new(class, "nothing".to_owned());
        let request = request.field("retry", 0).field("dead", false);
        redis.client().push(request).unwrap();
    }
    app(&redis, &["work", "--until-empty"]).wait().success();

    let dead = redis.jobs("dead");
    let mut classes = Vec::from_iter(dead.iter().map(|job| job["class"].as_str().unwrap()));
    classes.sort();
    assert_eq!(classes, unrun.map(|class| [class; 2]).concat());
}
