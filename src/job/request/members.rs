//! Which members of a job's object are slips, and what was meant by each.

/// The members of `stdq`.
pub(super) const SETTINGS: &[&str] = &[
    "in",
    "front",
    "expires_in",
    "unique",
    "unique_key",
    "keep",
    "ordered",
    "batch",
    "active_job",
    "fields",
];

/// They would do nothing in a payload.
pub(super) const CLASS_OPTIONS: &[&str] = &[
    "backoff",
    "hide_args",
    "limit",
    "max_snoozes",
    "memory_limit",
    "timeout",
];

/// The members that are read at the top, each with the names that other libraries have for it.
const MEMBERS: &[(&str, &[&str])] = &[
    (
        "args",
        &["arg", "arguments", "argv", "params", "parameters"],
    ),
    ("queue", &["queue_name"]),
    ("at", &["perform_at", "run_at", "wait_until"]),
    ("retry", &["retries", "max_retries"]),
    ("retry_for", &[]),
    ("retry_queue", &[]),
    ("dead", &[]),
    ("tags", &[]),
    ("jid", &[]),
    ("stdq", &[]),
];
const NAMES_FOR_IN: &[&str] = &["delay", "perform_in", "wait"];

/// What to write instead, unless `name` is a right member or looks like a field of the user's own.
pub(super) fn correction(name: &str) -> Option<String> {
    let is = |other: &&str| is_alike(name, other);
    let is_meant = |(member, others): &&(&str, &[&str])| {
        is(member) || others.iter().any(is) || is_mistyped(name, member)
    };
    if let Some((member, _)) = MEMBERS.iter().find(is_meant) {
        return (name != *member).then(|| format!("write \"{member}\""));
    }
    if CLASS_OPTIONS.iter().any(is) {
        return Some("set it for the class, under \"jobs\" in stdq.json".into());
    }
    let setting = SETTINGS.iter().copied().find(is);
    let setting = setting.or(NAMES_FOR_IN.iter().any(is).then_some("in"))?;
    (setting != "fields").then(|| format!("write \"stdq\": {{\"{setting}\": …}}"))
}

/// Whether they differ only as `retry_for`, `retryFor` and `Retry-For` do.
fn is_alike(name: &str, other: &str) -> bool {
    let letters = |name| {
        let bytes = str::bytes(name).filter(|byte| !b"_- :".contains(byte));
        bytes.map(|byte| byte.to_ascii_lowercase())
    };
    letters(name).eq(letters(other))
}

/// Whether one letter after the first is left out, doubled, or swapped with the next.
fn is_mistyped(name: &str, member: &str) -> bool {
    let (name, member) = (name.as_bytes(), member.as_bytes());
    let same = name.iter().zip(member).take_while(|(a, b)| a == b).count();
    // Dropping a letter from the others gives ordinary words, such as `tag` and `id`.
    let is_distinct = matches!(member, b"args" | b"queue" | b"retry" | b"stdq");
    is_distinct
        && same > 0
        && match (&name[same..], &member[same..]) {
            (typed, [_, rest @ ..]) if typed == rest => true,
            ([extra, typed @ ..], rest) if typed == rest => *extra == member[same - 1],
            ([a, b, typed @ ..], [c, d, rest @ ..]) => (a, b, typed) == (d, c, rest),
            _ => false,
        }
}
