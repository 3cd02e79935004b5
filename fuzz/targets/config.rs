//! Comments and trailing commas vanish, all else stays on its line, and every value knows its place.

use super::Target;
use crate::cli::config::Node;
use crate::json::{self, Value, strict};

pub(super) const TARGET: Target = Target {
    name: "config",
    seeds: &[
        "\u{feff}{ // é\r\n\"concurrency\": 5, /* a\n*/ \"queues\": [\"a,3\", \"//b\\\"\",],\r\n}".as_bytes(),
        br#"{"jobs": {"A": {"timeout": "30s", "memory_limit": "200 MiB", "dead": false, "r\u0065try": null}}}"#,
        b"[1, [], {},\t/**/ ] // end",
    ],
    check,
};

fn check(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let plain = &*strict(text).leak();
    let lines = text.split('\n').count();
    assert_eq!(plain.split('\n').count(), lines);
    if let Ok(value) = json::parse::<Value>(text) {
        assert_eq!(json::parse(plain), Ok(value));
    }
    let top = Node::parse("f", plain).ok()?;
    let saved_on_windows = format!(
        "\u{feff}{}\r\n",
        text.trim_start_matches('\u{feff}').replace('\n', "\r\n")
    );
    assert_eq!(
        json::parse::<Value>(&strict(&saved_on_windows)).ok(),
        json::parse(plain).ok()
    );
    visit(top, lines);
    Some(())
}

fn visit(node: Node, lines: usize) {
    let line: usize = node.to_string().split(':').nth(1).unwrap().parse().unwrap();
    assert!((1..=lines).contains(&line));
    let errors = match node.setting() {
        Ok(value) => vec![
            value.number().err(),
            value.span().err(),
            value.size().err(),
            value.switch().err(),
        ],
        Err(error) => vec![Some(error), node.only(&["concurrency", "jobs"]).err()],
    };
    assert!(
        errors
            .iter()
            .flatten()
            .all(|error| error.to_string().starts_with("f:"))
    );
    let inside = if node.raw.is_array() {
        node.items()
    } else {
        node.members().unwrap_or_default()
    };
    inside.into_iter().for_each(|child| visit(child, lines));
}
