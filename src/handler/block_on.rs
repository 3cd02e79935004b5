//! Running a future on a job's thread.

use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};
use std::time::Duration;

use super::{Context, Interrupted, Reason};
use crate::util::threads::{Wakeup, WakeupState};

/// How soon a job that waits for its future notices that it must leave.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

impl Context<'_> {
    /// Runs a future on this thread until it is done. One that needs a runtime, as tokio's timers
    /// and sockets do, needs that runtime's handle entered first.
    ///
    /// ```
    /// # use stdq::{Context, JobResult};
    /// # async fn fetch(url: &str) -> std::io::Result<String> { Ok(url.into()) }
    /// fn crawl(_: &(), cx: &Context, url: String) -> JobResult {
    ///     cx.block_on(async {
    ///         let page = fetch(&url).await?;
    ///         Ok(cx.log(format!("{} bytes", page.len())))
    ///     })?
    /// }
    /// ```
    ///
    /// # Errors
    /// It drops the future at the job's timeout, which is an ordinary failure; once an operator has
    /// deleted the job; and when a shutdown's time is up, which puts the job back and spends no
    /// attempt. To leave as soon as a shutdown begins, call [`checkpoint`](Self::checkpoint).
    pub fn block_on<F: IntoFuture>(&self, future: F) -> Result<F::Output, Interrupted> {
        self.host.will_heed_the_deadline();
        let alarm = Arc::new(Alarm(Wakeup::default()));
        let waker = Waker::from(alarm.clone());
        let mut future = pin!(future.into_future());
        let mut is_woken = true;
        loop {
            let reasons = [Reason::Cancel, Reason::Timeout, Reason::Deadline];
            if let Some(reason) = self.first_of(&reasons) {
                return Err(self.interrupt(reason));
            }
            if is_woken
                && let Poll::Ready(output) =
                    future.as_mut().poll(&mut task::Context::from_waker(&waker))
            {
                return Ok(output);
            }
            is_woken = alarm.0.wait(LOOK_AGAIN) == WakeupState::Woken;
        }
    }
}

/// Not the thread's own `unpark`, which blocking code inside the future could use up.
struct Alarm(Wakeup);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }
}
