//! A fixed number of things to lend: the tokens that limit calls to Redis.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::util::threads::{lock, wait_for};

/// Waiters are served in order, so that a lease renewal is never starved by a stream of pushes.
pub(crate) struct Pool<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    /// A stack: the item used last is used next, so spare connections stay unopened.
    free: Vec<T>,
    line: VecDeque<u64>,
    tickets: u64,
    shut: bool,
}

/// An item on loan. Dropping it gives the item back.
pub(crate) struct Loan<'a, T: Default> {
    pool: &'a Pool<T>,
    item: T,
}

impl<T: Default> Pool<T> {
    pub(crate) fn new(size: usize) -> Self {
        let free = (0..size).map(|_| T::default()).collect();
        let state = State {
            free,
            line: VecDeque::new(),
            tickets: 0,
            shut: false,
        };
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    /// `None` if the time ran out or the pool is shut.
    pub(crate) fn take(&self, timeout: Duration) -> Option<Loan<'_, T>> {
        let mut state = lock(&self.state);
        state.tickets += 1;
        let ticket = state.tickets;
        state.line.push_back(ticket);
        let my_turn =
            |state: &State<T>| state.line.front() == Some(&ticket) && !state.free.is_empty();
        state = wait_for(&self.changed, state, timeout, &|state| {
            state.shut || my_turn(state)
        });
        let item = if my_turn(&state) {
            state.free.pop()
        } else {
            None
        };
        state.line.retain(|waiting| *waiting != ticket);
        self.tell_the_line(&state);
        item.map(|item| Loan { pool: self, item })
    }

    /// `None` unless an item is free and nobody waits for it.
    pub(crate) fn try_take(&self) -> Option<Loan<'_, T>> {
        let mut state = lock(&self.state);
        let item = state.line.is_empty().then(|| state.free.pop())??;
        Some(Loan { pool: self, item })
    }

    pub(crate) fn has_free(&self) -> bool {
        let state = lock(&self.state);
        state.line.is_empty() && !state.free.is_empty()
    }

    /// Drops the items, and sends every waiter away.
    pub(crate) fn shut(&self) {
        let mut state = lock(&self.state);
        state.shut = true;
        state.free.clear();
        self.tell_the_line(&state);
    }

    fn tell_the_line(&self, state: &State<T>) {
        if !state.line.is_empty() {
            self.changed.notify_all();
        }
    }
}

impl<T: Default> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        if !state.shut {
            state.free.push(std::mem::take(&mut self.item));
            self.pool.tell_the_line(&state);
        }
    }
}

impl<T: Default> Deref for Loan<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl<T: Default> DerefMut for Loan<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.item
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::thread;

    use super::*;

    #[test]
    fn fifty_threads_never_hold_more_than_two_tokens() {
        let pool = Pool::<u32>::new(2);
        let holding = AtomicUsize::new(0);
        let borrow = || {
            for _ in 0..20 {
                let mut uses = pool.take(Duration::MAX).unwrap();
                assert!(holding.fetch_add(1, SeqCst) < 2);
                *uses += 1;
                thread::yield_now();
                holding.fetch_sub(1, SeqCst);
            }
        };
        thread::scope(|scope| {
            for _ in 0..50 {
                scope.spawn(borrow);
            }
        });
        assert_eq!(lock(&pool.state).free.iter().sum::<u32>(), 1000);
    }

    #[test]
    fn a_wait_times_out_and_leaves_the_line() {
        let pool = Pool::<()>::new(1);
        let only = pool.take(Duration::ZERO).unwrap();
        assert!(pool.take(Duration::from_millis(1)).is_none());
        drop(only);
        assert!(pool.take(Duration::ZERO).is_some());
    }

    #[test]
    fn shutting_wakes_every_waiter() {
        let pool = Pool::<()>::new(0);
        thread::scope(|scope| {
            let waiters = [(); 3].map(|()| scope.spawn(|| pool.take(Duration::MAX).is_none()));
            while lock(&pool.state).line.len() < 3 {
                thread::yield_now();
            }
            pool.shut();
            assert!(waiters.into_iter().all(|waiter| waiter.join().unwrap()));
        });
    }
}
