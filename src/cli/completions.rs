//! `stdq completions`, made from the tables of commands and flags.

use std::fmt::Write;

use super::call::Call;
use super::flags::{EVERYWHERE, Flag};
use super::output::print;
use super::{Command, commands};
use crate::error::{Error, Result};
use crate::sys::own;

pub(super) const COMMAND: Command = Command {
    name: "completions",
    words: "bash|zsh|fish",
    about: "Print a script that makes a shell complete commands and flags",
    example: "completions bash > ~/.local/share/bash-completion/completions/stdq\n\
        completions fish > ~/.config/fish/completions/stdq.fish",
    flags: &[],
    run,
};

fn run(call: Call) -> Result<()> {
    let program = own::program();
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    if !program.chars().all(is_plain) {
        return Err(Error::invalid(
            "this program's name must have only letters, digits, _, - and .",
        ));
    }
    match call.given.words[..] {
        ["bash"] => print(&bash(&program)),
        ["zsh"] => print(&zsh(&program)),
        ["fish"] => print(&fish(&program)),
        _ => Err(Error::invalid("name one shell: bash, zsh or fish")),
    }
}

/// The words of a usage such as `[queue:NAME|retry|dead]` that are typed as they stand.
fn choices(usage: &str) -> String {
    let is_literal = |word: &&str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase());
    let words = usage.split(['[', ']', '|', ' ']).filter(is_literal);
    words.collect::<Vec<_>>().join(" ")
}

fn takes_a_path(flag: &Flag) -> bool {
    ["FILE", "PATH", "DIR"]
        .iter()
        .any(|word| flag.value.contains(word))
}

fn spellings(flag: &Flag) -> Vec<String> {
    let mut spellings = vec![format!("--{}", flag.name)];
    spellings.extend(flag.short.map(|letter| format!("-{letter}")));
    spellings
}

/// The flags that take a value and may come before the command's name.
fn early_value_flags() -> Vec<String> {
    let with_values = EVERYWHERE.iter().filter(|flag| !flag.value.is_empty());
    with_values.flat_map(spellings).collect()
}

fn bash(program: &str) -> String {
    let mut values = String::new();
    let mut words = String::new();
    for command in commands() {
        let name = command.name;
        for flag in command.all_flags().filter(|flag| !flag.value.is_empty()) {
            let patterns = spellings(flag).join(&format!("|{name}:"));
            let reply = if takes_a_path(flag) {
                "compopt -o default 2>/dev/null".to_owned()
            } else {
                format!("words='{}'", choices(flag.value))
            };
            let _ = writeln!(values, "    {name}:{patterns}) {reply} ;;");
        }
        let flags: Vec<_> = command
            .all_flags()
            .map(|it| format!("--{}", it.name))
            .collect();
        let _ = writeln!(
            words,
            "    {name}:-*) words='{} --help' ;;",
            flags.join(" ")
        );
        let _ = writeln!(words, "    {name}:*) words='{}' ;;", choices(command.words));
    }
    let names: Vec<_> = commands().map(|command| command.name).collect();
    let names = names.join(" ");
    let early = early_value_flags().join("|");
    format!(
        r#"_{program}() {{
  local current=$2 previous=$3 command= words= i
  for ((i = 1; i < COMP_CWORD; i++)); do
    [[ ${{COMP_WORDS[i-1]}} =~ ^({early})$ ]] && continue
    [[ -z $command && ' {names} ' == *" ${{COMP_WORDS[i]}} "* ]] && command=${{COMP_WORDS[i]}}
  done
  case $command:$previous in
{values}    *) case $command:$current in
{words}    *) words='{names}' ;;
    esac ;;
  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -F _{program} {program}
"#
    )
}

fn zsh(program: &str) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let specs = |flags: &mut dyn Iterator<Item = &Flag>| {
        let mut specs = String::new();
        for flag in flags {
            let help = flag.help.replace('[', r"\[").replace(']', r"\]");
            let value = match flag.value {
                "" => String::new(),
                _ if takes_a_path(flag) => ":file:_files".to_owned(),
                usage => format!(":value:({})", choices(usage)),
            };
            for spelling in spellings(flag) {
                let spec = quoted(&format!("*{spelling}[{help}]{value}"));
                let _ = write!(specs, " \\\n      {spec}");
            }
        }
        specs
    };
    let mut names = String::new();
    let mut cases = String::new();
    for command in commands() {
        let name = command.name;
        let _ = write!(
            names,
            "\n    {}",
            quoted(&format!("{name}:{}", command.summary()))
        );
        let flags = specs(&mut command.all_flags());
        let words = choices(command.words);
        let _ = writeln!(cases, "    {name}) _arguments{flags} '*:word:({words})' ;;");
    }
    let early = specs(&mut EVERYWHERE.iter());
    format!(
        r#"#compdef {program}
_{program}() {{
  local context state state_descr line
  local -A opt_args
  local -a names=({names}
  )
  _arguments{early} '1:command:->command' '*::word:->words' && return
  if [[ $state == command ]]; then
    _describe command names
    return
  fi
  case $words[1] in
{cases}  esac
}}
if [[ $funcstack[1] == _{program} ]]; then _{program} "$@"; else compdef _{program} {program}; fi
"#
    )
}

fn fish(program: &str) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"));
    let mut script = format!("complete -c {program} -f\n");
    let mut add = |condition: &str, rest: &str| {
        let _ = writeln!(script, "complete -c {program} -n '{condition}' {rest}");
    };
    let names: Vec<_> = commands().map(|command| command.name).collect();
    let has_no_command = format!("not __fish_seen_subcommand_from {}", names.join(" "));
    for command in commands() {
        let name = command.name;
        add(
            &has_no_command,
            &format!("-a {name} -d {}", quoted(command.summary())),
        );
        let is_chosen = format!("__fish_seen_subcommand_from {name}");
        add(&is_chosen, &format!("-a '{}'", choices(command.words)));
        for flag in command.all_flags() {
            let short = flag.short.map(|letter| format!(" -s {letter}"));
            let value = match flag.value {
                "" => String::new(),
                _ if takes_a_path(flag) => " -r -F".to_owned(),
                usage => format!(" -x -a '{}'", choices(usage)),
            };
            let names = format!("-l {}{}", flag.name, short.unwrap_or_default());
            add(
                &is_chosen,
                &format!("{names}{value} -d {}", quoted(flag.help)),
            );
        }
    }
    script
}
