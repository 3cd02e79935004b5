//! Sorting. `std` compiles its sort anew, at some 5 KB, for each type and comparison, so those
//! that take a comparison all sort indexes, with one copy of it.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::mem;

/// A heap's sort is small, so a program that needs no other order has no other sort.
pub(crate) fn ascending<T: Ord>(items: &mut Vec<T>) {
    *items = BinaryHeap::from(mem::take(items)).into_sorted_vec();
}

#[cfg(any(test, feature = "admin"))]
pub(crate) fn by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    by(items, |a, b| key(a).cmp(&key(b)));
}

/// Equal items keep their order.
pub(crate) fn by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    for (a, b) in sorting_swaps(items.len(), &|a, b| compare(&items[a], &items[b])) {
        items.swap(a, b);
    }
}

/// The swaps that put `count` items in order, given how the items at two indexes compare.
fn sorting_swaps(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut in_order = Vec::from_iter(0..count);
    in_order.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));

    // For each index, where its item belongs.
    let mut places = vec![0; count];
    for (place, &index) in in_order.iter().enumerate() {
        places[index] = place;
    }

    let mut swaps = Vec::new();
    for index in 0..count {
        // Each swap puts one item in its place for good.
        while places[index] != index {
            let place = places[index];
            places.swap(index, place);
            swaps.push((index, place));
        }
    }
    swaps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random;

    #[test]
    fn items_end_in_ascending_order() {
        let mut names = vec!["mail", "default", "low", "critical"];
        ascending(&mut names);
        assert_eq!(names, ["critical", "default", "low", "mail"]);
    }

    #[test]
    fn equal_items_keep_their_order_as_under_stds_stable_sort() {
        for count in 0..200 {
            let mut items = Vec::from_iter((0..count).map(|index| (random::number() % 10, index)));
            let mut expected = items.clone();
            expected.sort_by_key(|(key, _)| *key);
            by_key(&mut items, |(key, _)| *key);
            assert_eq!(items, expected);
        }
    }
}
