//! Which worker to start or dismiss next. Nothing here does either.

use super::Group;
use super::member::{Member, Stage};

pub(super) enum Step {
    Start(&'static str),
    /// By its place among the members.
    Dismiss(usize),
}

/// A gap in a group is filled at once. Stale workers are replaced one at a time, and each goes only
/// after a new one has settled.
pub(super) fn next_step(groups: &[Group], members: &[Member]) -> Option<Step> {
    let staying = || members.iter().enumerate().filter(|(_, member)| member.stage != Stage::Leaving);
    let of = |group: &Group| {
        let name = group.name;
        staying().filter(move |(_, member)| member.group == name)
    };
    let fresh = |group: &Group| of(group).filter(|(_, member)| !member.is_stale).count();
    let dismiss_if_stale = |(index, member): (_, &Member)| member.is_stale.then_some(Step::Dismiss(index));

    if let Some(short) = groups.iter().find(|group| of(group).count() < group.count) {
        return Some(Step::Start(short.name));
    }
    if staying().any(|(_, member)| member.stage < Stage::Settled) {
        return None;
    }
    let overfull = groups.iter().filter(|group| fresh(group) > 0 && of(group).count() > group.count);
    let replaced = overfull.flat_map(of).find_map(dismiss_if_stale);
    let unreplaced =
        || groups.iter().find(|group| fresh(group) < group.count).map(|group| Step::Start(group.name));
    // Any that are left belong to groups that the plan no longer has.
    replaced.or_else(unreplaced).or_else(|| staying().find_map(dismiss_if_stale))
}

/// The first worker of a plan starts alone, so that a mistake is made and reported once.
pub(super) fn awaits_the_first(members: &[Member]) -> bool {
    let mut fresh =
        members.iter().filter(|member| !member.is_stale && member.stage != Stage::Leaving).peekable();
    fresh.peek().is_some() && fresh.all(|member| member.identity.is_none())
}

/// After a restart has failed: the oldest workers of each group stay, and any beyond its count go.
pub(super) fn keep_the_oldest(groups: &[Group], members: &mut [Member]) {
    members.iter_mut().for_each(|member| member.is_stale = true);
    for group in groups {
        let of_group =
            members.iter_mut().filter(|member| member.stage != Stage::Leaving && member.group == group.name);
        of_group.take(group.count).for_each(|member| member.is_stale = false);
    }
}
