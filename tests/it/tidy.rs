//! The project's own rules, and the lists in DEPENDENCIES.md.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::support::{Finished, Redis, stdq};

/// A module may use only those in earlier groups, and those in its own.
const ORDER: [&[&str]; 16] = [
    &["sys"],
    &["clock", "error", "log", "parse", "random", "util"],
    &["json"],
    &["pool"],
    &["redis"],
    &["job", "store", "capabilities"],
    &["client"],
    &["handler"],
    &["worker"],
    &["testing"],
    &["process"],
    &["ruby"],
    &["cron"],
    &["admin"],
    &["web"],
    &["cli"],
];

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The paths of the files under a folder that end in one of `endings`.
fn files(folder: &str, endings: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
        .unwrap()
        .map(Result::unwrap)
    {
        let path = format!("{folder}/{}", entry.file_name().to_str().unwrap());
        if entry.path().is_dir() && entry.file_name() != "target" {
            found.extend(files(&path, endings));
        } else if endings.iter().any(|ending| path.ends_with(ending)) {
            found.push(path);
        }
    }
    found
}

/// A file's lines of code, without comments, blank lines or unit tests.
fn code(path: &str) -> Vec<String> {
    let text = read(path);
    let lines = text
        .split("#[cfg(test)]\nmod tests {")
        .next()
        .unwrap()
        .lines()
        .map(str::trim);
    lines
        .filter(|line| !(line.is_empty() || line.starts_with("//") || line.starts_with("--")))
        .map(String::from)
        .collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// One section of DEPENDENCIES.md.
pub fn section(title: &str) -> String {
    read("DEPENDENCIES.md")
        .split("\n## ")
        .find(|section| section.starts_with(title))
        .unwrap()
        .to_owned()
}

/// The cells of a section's table rows.
pub fn rows(title: &str) -> Vec<Vec<String>> {
    let cells = |row: &str| {
        row.split('|')
            .skip(1)
            .map(|cell| cell.trim().replace('`', ""))
            .collect()
    };
    section(title)
        .lines()
        .filter(|line| line.starts_with('|'))
        .skip(2)
        .map(cells)
        .collect()
}

#[test]
fn there_is_no_other_crate() {
    let lock = read("Cargo.lock");
    assert_eq!(
        Vec::from_iter(lock.lines().filter(|line| line.starts_with("name"))),
        ["name = \"stdq\""]
    );
    assert!(!read("Cargo.toml").contains("dependencies"));
    assert!(
        !Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("build.rs")
            .exists()
    );
    for folder in ["src", "tests", "fuzz", "docs"] {
        assert_eq!(files(folder, &["Cargo.toml", "Cargo.lock"]), [""; 0]);
    }
}

#[test]
fn each_module_uses_only_those_above_it() {
    let rank = |name: &str| ORDER.iter().position(|group| group.contains(&name));
    for path in files("src", &[".rs"])
        .iter()
        .filter(|path| !["src/lib.rs", "src/main.rs"].contains(&&path[..]))
    {
        let own = rank(words(path).nth(1).unwrap())
            .unwrap_or_else(|| panic!("{path} has no place in the order"));
        // Exported macros spell their paths `$crate`, for other crates to follow.
        let text = code(path).join("\n").replace("$crate", "");
        for rest in text.split("crate::").skip(1) {
            let names = rest
                .strip_prefix('{')
                .map_or(words(rest).next().unwrap(), |list| {
                    list.split('}').next().unwrap()
                });
            for name in words(names).filter(|name| !name.starts_with("json")) {
                assert!(
                    rank(name).is_some_and(|used| used <= own),
                    "{path} uses crate::{name}"
                );
            }
        }
    }
}

/// The worker and the store reach capabilities only through their hooks. Limits shape the fetch, so
/// they are the exception.
#[test]
fn outside_its_folder_a_capability_is_named_only_where_users_meet_it() {
    const WHERE_USERS_MEET_THEM: &[&str] = &[
        // The builder methods, and the public functions that they lead to.
        "lib.rs",
        "job/declare.rs",
        "job/request/mod.rs",
        "client/",
        "testing/client.rs",
        "handler/context.rs",
        "handler/batch.rs",
        "cron/",
        // The config file, a job's object, and what Ruby declares.
        "job/request/object.rs",
        "ruby/",
        // Commands and pages, and what they read.
        "cli/",
        "web/",
        "admin/",
        "store/inspect/",
    ];
    const FOLDERS: [&str; 6] = [
        "batches",
        "expiry",
        "follow_ups",
        "order",
        "results",
        "unique",
    ];
    const MARKS: [&str; 5] = ["batch", "expires_at", "keep", "order", "unique"];
    let mut folders = files("src/capabilities", &["/mod.rs"]);
    folders.retain(|path| !path.contains("/inspect/"));
    assert_eq!(folders.len(), FOLDERS.len() + ["limits", "the list"].len());

    for path in files("src", &[".rs", ".lua"]) {
        let is_in = |place: &&str| path.starts_with(&format!("src/{place}"));
        if is_in(&"capabilities/") || WHERE_USERS_MEET_THEM.iter().any(is_in) {
            continue;
        }
        let text = code(&path).join("\n");
        let imports = text.split("capabilities::").skip(1);
        for name in imports.flat_map(|rest| words(rest.split([';', '(']).next().unwrap())) {
            assert!(!FOLDERS.contains(&name), "{path} names {name}");
        }
        for mark in MARKS.map(|mark| format!("stdq_{mark}")) {
            assert!(!text.contains(&mark), "{path} names {mark}");
        }
    }
}

#[test]
fn unsafe_code_is_only_in_sys_and_every_block_and_symbol_is_listed() {
    let (mut symbols, mut blocks) = (BTreeSet::new(), BTreeSet::new());
    for path in ["src", "docs"]
        .iter()
        .flat_map(|folder| files(folder, &[".rs"]))
    {
        let text = code(&path).join("\n");
        assert!(
            path.starts_with("src/sys/") || words(&text).all(|word| word != "unsafe"),
            "{path}"
        );
        for declarations in text
            .split("unsafe extern \"C\" {")
            .skip(1)
            .map(|rest| rest.split("\n}").next().unwrap())
        {
            let names = ["fn ", "static "]
                .iter()
                .flat_map(|keyword| declarations.split(keyword).skip(1));
            symbols.extend(
                names.map(|rest| words(rest).find(|word| *word != "mut").unwrap().to_owned()),
            );
        }
        blocks.extend(
            Some(text.matches("unsafe {").count())
                .filter(|&count| count > 0)
                .map(|count| (path, count)),
        );
    }
    let rows = rows("libc");
    assert_eq!(
        symbols,
        rows.iter()
            .flat_map(|row| words(&row[2]).map(String::from))
            .collect()
    );
    assert_eq!(
        blocks,
        rows.iter()
            .filter(|row| row[1] != "0")
            .map(|row| (row[0].clone(), row[1].parse().unwrap()))
            .collect()
    );
}

/// `src/util/embed.rs` would strip the indentation and the comment-like lines inside one.
#[test]
fn no_string_in_the_embedded_lua_or_ruby_spans_lines() {
    for path in files("src", &[".lua", ".rb"]) {
        for line in code(&path).iter().filter(|line| !line.starts_with('#')) {
            let opens_long_string = ["[[", "<<~", "<<-"].iter().any(|mark| line.contains(mark));
            let quotes = line.replace("\\\"", "").replace("'\"'", "");
            assert!(
                !opens_long_string && quotes.matches('"').count() % 2 == 0,
                "{path}: {line}"
            );
        }
    }
}

#[test]
fn every_redis_command_is_listed() {
    let mut known = Redis::start().texts(&["COMMAND", "LIST"]);
    known.push("sentinel".into());
    let is_command =
        |word: &&str| *word == word.to_uppercase() && known.contains(&word.to_lowercase());
    let source = ["src/redis", "src/store", "src/capabilities", "src/cron"]
        .iter()
        .flat_map(|folder| files(folder, &[".rs", ".lua"]));
    let source = source
        .flat_map(|path| code(&path))
        .collect::<Vec<_>>()
        .join("\n");
    let listed = section("Redis");
    let listed = listed.split("```").nth(1).unwrap();
    assert_eq!(
        BTreeSet::from_iter(source.split(['"', '\'']).filter(is_command)),
        words(listed).filter(is_command).collect()
    );
}

#[test]
fn every_system_path_and_environment_variable_is_listed() {
    let page = read("DEPENDENCIES.md");
    for path in files("src", &[".rs"]) {
        let text = code(&path).join("\n");
        let paths = ["/proc", "/dev", "/usr", "/etc", "/sys", "/tmp"]
            .into_iter()
            .filter(|top| text.contains(&format!("\"{top}/")));
        let readers = ["var(\"", "var_os(\"", ".env(\"", "from_env(\""];
        let variables = readers
            .iter()
            .flat_map(|reader| text.split(reader).skip(1))
            .filter_map(|rest| words(rest).next());
        for name in paths.chain(variables) {
            assert!(page.contains(&format!("`{name}")), "{name}, in {path}");
        }
    }
}

/// Whether the page has a heading to which GitHub gives this anchor.
fn has_anchor(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap();
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    headings.any(|heading| {
        let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.trim().to_lowercase().replace(' ', "-") == anchor
    })
}

#[test]
fn the_manual_has_every_flag_and_its_links_lead_somewhere() {
    let pages = [
        vec!["./README.md".to_owned(), "./DEPENDENCIES.md".to_owned()],
        files("docs", &[".md"]),
    ]
    .concat();
    for page in &pages {
        let text = read(page);
        let links = text.split("](").skip(1);
        let links = links.filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let mut target = Path::new(env!("CARGO_MANIFEST_DIR")).join(page);
            if !file.is_empty() {
                target.set_file_name(file);
            }
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor(&target, anchor)),
                "{page} links to {link}"
            );
        }
    }
    let (redis, manual) = (
        Redis::start(),
        pages.iter().map(|page| read(page)).collect::<String>(),
    );
    for command in ["work", "push", "swarm", "ls", "rm", "web"] {
        let help = Finished::run(&mut stdq(&redis, &[command, "--help"])).success();
        for flag in help
            .split_whitespace()
            .filter(|word| word.starts_with("--"))
        {
            assert!(
                manual.contains(flag.trim_end_matches(|c: char| !c.is_alphabetic())),
                "{command} {flag}"
            );
        }
    }
}
