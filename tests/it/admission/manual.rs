//! The examples of docs/any-client.md.

use crate::support::{Finished, Program, Redis, beside, stdq};

const PAGE: &str = include_str!("../../../docs/any-client.md");

fn block(language: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(&format!("```{language}\n")).unwrap();
    rest.split("```").next().unwrap()
}

#[test]
fn each_example_prints_its_job_s_result() {
    let redis = Redis::start_on_tcp(&[]);
    redis.folder.write("stdq.json", block("json"));
    let _worker = Program::start(&mut stdq(&redis, &["work"]));
    // Debian's packages of the Redis clients are for its own Python, and are in its own folder for Node.
    for (language, program, flag) in [
        ("sh", "sh", "-c"),
        ("ruby", "ruby", "-e"),
        ("python", "/usr/bin/python3", "-c"),
        ("js", "node", "-e"),
    ] {
        let mut command = beside(&redis, program.as_ref(), &[flag, block(language)]);
        command.env("NODE_PATH", "/usr/share/nodejs:/usr/lib/nodejs");
        assert_eq!(Finished::run(&mut command).success(), "5\n", "{language}");
    }
}
