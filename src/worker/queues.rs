//! From the queues that a worker was given, which may be patterns, to those that it serves.

use crate::error::{Error, Result};
use crate::store::Queue;
use crate::util::sort;

pub(super) const MAX_QUEUES: usize = 1000;

pub(super) fn check_weights(given: &[Queue]) -> Result<()> {
    let given = &given[..given.len().min(MAX_QUEUES + 1)];
    let differs = |one: &Queue, other: &Queue| one.name == other.name && one.weight != other.weight;
    match given
        .iter()
        .find(|one| given.iter().any(|other| differs(one, other)))
    {
        Some(Queue { name, .. }) => Err(Error::invalid(format!(
            "the queue {name} is given twice, with different weights"
        ))),
        None => Ok(()),
    }
}

/// Drops repeats. As in Sidekiq, one weight makes every queue weighted.
pub(super) fn normalized(given: &[Queue]) -> Vec<Queue> {
    let least = u32::from(given.iter().any(|queue| queue.weight > 0));
    let mut queues = Vec::<Queue>::new();
    for Queue { name, weight } in given {
        if queues.len() <= MAX_QUEUES && !queues.iter().any(|queue| queue.name == *name) {
            queues.push(Queue {
                name: name.clone(),
                weight: least.max(*weight),
            });
        }
    }
    queues
}

pub(crate) fn is_pattern(name: &str) -> bool {
    name.starts_with('!') || name.contains(['*', '?', '['])
}

/// As in Resque, each pattern's matches come in alphabetical order, and `!` leaves queues out.
pub(super) fn resolve(given: &[Queue], existing: &[String]) -> Vec<Queue> {
    let is_left_out = |name: &str| {
        let mut patterns = given
            .iter()
            .filter_map(|queue| queue.name.strip_prefix('!'));
        name.contains(char::is_control) || patterns.any(|pattern| matches(pattern, name))
    };
    let mut queues = Vec::new();
    for Queue {
        name: pattern,
        weight,
    } in given.iter().filter(|queue| !queue.name.starts_with('!'))
    {
        let mut names = vec![&**pattern];
        if is_pattern(pattern) {
            names = existing
                .iter()
                .map(String::as_str)
                .filter(|name| matches(pattern, name))
                .collect();
            sort::ascending(&mut names);
        }
        let wanted = names.into_iter().filter(|name| !is_left_out(name));
        queues.extend(wanted.map(|name| Queue {
            name: name.into(),
            weight: *weight,
        }));
    }
    normalized(&queues)
}

/// Whether a worker that was given these names and patterns serves the queue.
#[cfg(any(test, feature = "cli"))]
pub(crate) fn serves(given: &[String], queue: &str) -> bool {
    let (left_out, wanted): (Vec<_>, Vec<_>) = given.iter().partition(|name| name.starts_with('!'));
    wanted.iter().any(|pattern| matches(pattern, queue))
        && !left_out.iter().any(|pattern| matches(&pattern[1..], queue))
}

/// Matches `*`, `?`, `[a-z]` and `[!a-z]`, going back only to the last `*`.
pub(crate) fn matches(mut pattern: &str, mut name: &str) -> bool {
    let mut last_star = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            last_star = Some((rest, name));
            continue;
        }
        let mut letters = name.chars();
        let Some(letter) = letters.next() else {
            return pattern.is_empty();
        };
        (pattern, name) = match (match_one(pattern, letter), &mut last_star) {
            (Some(rest), _) => (rest, letters.as_str()),
            (None, Some((rest, skipped))) => {
                *skipped = skipped.strip_prefix(|_| true).unwrap_or_default();
                (*rest, *skipped)
            }
            (None, None) => return false,
        };
    }
}

/// The rest of the pattern, if its first element matches `letter`.
fn match_one(pattern: &str, letter: char) -> Option<&str> {
    let Some((set, rest)) = pattern
        .strip_prefix('[')
        .and_then(|inner| inner.split_once(']'))
    else {
        return pattern.strip_prefix(['?', letter]);
    };
    let negated = set.strip_prefix(['!', '^']);
    let set: Vec<char> = negated.unwrap_or(set).chars().collect();
    let in_range = |range: &[char]| range[1] == '-' && (range[0]..=range[2]).contains(&letter);
    let is_member = (set.contains(&letter) && letter != '-') || set.windows(3).any(in_range);
    (is_member != negated.is_some()).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_a_shell() {
        for (pattern, name) in [
            ("*", ""),
            ("a*c*", "abcbcd"),
            ("é?", "éü"),
            ("q[0-9x]", "q7"),
            ("[!a]", "b"),
        ] {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [
            ("a*c", "abcd"),
            ("?", ""),
            ("q[0-9]", "q-"),
            ("[!a]", "a"),
            ("a", "ab"),
        ] {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn patterns_keep_their_place_and_sort_their_matches() {
        let given = ["urgent", "mail_*", "*", "!*_bulk"].map(|name| Queue {
            name: name.into(),
            weight: 0,
        });
        let existing = ["zip", "mail_b", "mail_bulk", "art", "mail_a"].map(String::from);
        let served: Vec<_> = resolve(&given, &existing)
            .iter()
            .map(|queue| queue.name.to_string())
            .collect();
        assert_eq!(served, ["urgent", "mail_a", "mail_b", "art", "zip"]);
    }
}
