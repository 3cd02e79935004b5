//! Which worker to start or dismiss next. Nothing here does either.

use super::Group;
use super::member::{Member, Stage};

/// What a group needs next, if anything.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// It has too few workers.
    Fill,
    /// A stale worker needs a successor.
    Replace,
    /// The same, but the group has twice its count until old workers have finished their jobs.
    AwaitRoom,
    /// A stale worker has its successor. This is its place among the members.
    Dismiss(usize),
}

/// A gap is filled at once. Stale workers are replaced one at a time, and each goes only after a
/// new one has settled. In a restart that holds across groups, so that it can still be called off.
pub(super) fn next_step(group: &Group, members: &[Member], is_restart: bool) -> Option<Step> {
    let staying = || members.iter().filter(|member| member.stays_in(group));
    if staying().count() < group.count {
        return Some(Step::Fill);
    }
    let is_concerned = |member: &&Member| is_restart || member.group == group.name;
    let mut concerned = members.iter().filter(is_concerned);
    if concerned.any(|member| member.stage < Stage::Settled) {
        return None;
    }
    let fresh = staying().filter(|member| !member.is_stale).count();
    let alive = members.iter().filter(|member| member.group == group.name);
    if staying().count() > group.count {
        surplus(group, members).map(Step::Dismiss)
    } else if fresh == group.count {
        None
    } else if alive.count() < 2 * group.count {
        Some(Step::Replace)
    } else {
        Some(Step::AwaitRoom)
    }
}

/// A stale worker that has a successor.
pub(super) fn surplus(group: &Group, members: &[Member]) -> Option<usize> {
    let staying = members.iter().filter(|member| member.stays_in(group));
    let is_stale = |member: &Member| member.stays_in(group) && member.is_stale;
    let first_stale = members.iter().position(is_stale);
    first_stale.filter(|_| staying.count() > group.count)
}

/// A worker of a group that the plan no longer has.
pub(super) fn leftover(groups: &[Group], members: &[Member]) -> Option<usize> {
    members.iter().position(|member| {
        member.stage != Stage::Leaving && groups.iter().all(|group| group.name != member.group)
    })
}

/// The first worker of a plan starts alone, so that a mistake is made and reported once.
pub(super) fn awaits_the_first(members: &[Member]) -> bool {
    let mut fresh = members
        .iter()
        .filter(|member| !member.is_stale && member.stage != Stage::Leaving)
        .peekable();
    fresh.peek().is_some() && fresh.all(|member| member.identity.is_none())
}

/// After a restart has failed: the oldest workers of each group stay, and any beyond its count go.
pub(super) fn keep_the_oldest(groups: &[Group], members: &mut [Member]) {
    for member in members.iter_mut() {
        member.is_stale = true;
    }
    for group in groups {
        for member in members
            .iter_mut()
            .filter(|member| member.stays_in(group) && !member.is_quiet)
            .take(group.count)
        {
            member.is_stale = false;
        }
    }
}
