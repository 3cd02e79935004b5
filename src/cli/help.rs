//! What `--help` prints.

use std::fmt::Write;

use super::flags::{EVERYWHERE, Flag};
use super::{Command, commands};
use crate::sys::own::program;

pub(super) fn overview() -> String {
    let program = program();
    let mut text = format!(
        "Runs background jobs from Redis.\n\nUsage: {program} COMMAND [FLAGS]\n\nCommands:\n"
    );
    for command in commands() {
        let _ = writeln!(text, "  {:13}{}", command.name, command.summary());
    }
    list(&mut text, "Flags of every command", &[EVERYWHERE]);
    text + &format!("\n`{program} COMMAND --help` gives a command's own flags, and an example.\n")
}

pub(super) fn of(command: &Command) -> String {
    let program = program();
    let Command {
        name,
        words,
        about,
        example,
        flags,
        ..
    } = command;
    let mut text = format!(
        "{about}\n\nUsage: {} [FLAGS]\n",
        [&program, *name, words].join(" ").trim_end()
    );
    list(&mut text, "Flags", flags);
    list(&mut text, "Flags of every command", &[EVERYWHERE]);
    example.lines().fold(text + "\nExample:\n", |text, line| {
        format!("{text}  {program} {line}\n")
    })
}

fn list(text: &mut String, title: &str, flags: &[&[Flag]]) {
    if !flags.is_empty() {
        let _ = writeln!(text, "\n{title}:");
    }
    for Flag {
        name,
        value,
        help,
        short,
        env,
        ..
    } in flags.iter().copied().flatten()
    {
        let short = short.map_or("   ".to_owned(), |letter| format!("-{letter},"));
        let env = env.map_or(String::new(), |variable| format!("; or set {variable}"));
        let _ = writeln!(
            text,
            "  {short} {:27} {help}{env}",
            format!("--{name} {value}")
        );
    }
}
