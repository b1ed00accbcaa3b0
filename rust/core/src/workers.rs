//! Threads for one job, and a way to stop it.
//!
//! Threads live no longer than the call. There is no pool, so a forked child finds none broken.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::error::Error;

const POLL_PERIOD: Duration = Duration::from_millis(50);

/// How a job may run.
pub struct Workers<'a> {
    threads: usize,
    interrupted: &'a dyn Fn() -> bool,
    last_poll: Cell<Option<Instant>>,
}

/// Lets a task see that its job should stop.
pub struct Watch<'a> {
    stopped: &'a AtomicBool,
    /// Only the calling thread may ask the caller.
    caller: Option<&'a Workers<'a>>,
}

impl Watch<'_> {
    pub fn check(&self) -> Result<(), Error> {
        if self.caller.is_some_and(Workers::poll) {
            self.stopped.store(true, Ordering::Relaxed);
        }
        if self.stopped.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

impl Default for Workers<'_> {
    /// The calling thread alone, never interrupted.
    fn default() -> Self {
        Self::new(1, &|| false)
    }
}

impl<'a> Workers<'a> {
    /// At most `threads` threads. The calling thread asks `interrupted` about 20 times a second.
    pub fn new(threads: usize, interrupted: &'a dyn Fn() -> bool) -> Self {
        Self { threads, interrupted, last_poll: Cell::new(None) }
    }

    fn poll(&self) -> bool {
        let now = Instant::now();
        let since = self.last_poll.get().unwrap_or(now);
        let due = now - since >= POLL_PERIOD;
        self.last_poll.set(Some(if due { now } else { since }));
        due && (self.interrupted)()
    }

    /// Runs the tasks and returns their results in order, or the error of the first that fails.
    pub(crate) fn map<T: Send, R: Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(T, &Watch) -> Result<R, Error> + Sync,
    ) -> Result<Vec<R>, Error> {
        let stopped = AtomicBool::new(false);
        let own_watch = Watch { stopped: &stopped, caller: Some(self) };
        let run = |task, watch: &Watch| watch.check().and_then(|()| work(task, watch));
        let helpers = self.threads.min(tasks.len()).saturating_sub(1);
        if helpers == 0 {
            return tasks.map(|task| run(task, &own_watch)).collect();
        }

        let queue = Mutex::new(tasks.enumerate());
        let drain = |watch: &Watch| {
            let next = || queue.lock().expect("taking a task cannot panic").next();
            std::iter::from_fn(next).map(|(order, task)| (order, run(task, watch))).collect::<Vec<_>>()
        };
        let mut results = std::thread::scope(|scope| {
            let (sender, receiver) = std::sync::mpsc::channel();
            for _ in 0..helpers {
                let (sender, stopped) = (sender.clone(), &stopped);
                // A thread that the system refuses only leaves more for the others.
                let _ = std::thread::Builder::new()
                    .spawn_scoped(scope, move || sender.send(drain(&Watch { stopped, caller: None })));
            }
            drop(sender);
            let mut results = drain(&own_watch);
            loop {
                match receiver.recv_timeout(POLL_PERIOD) {
                    Ok(more) => results.extend(more),
                    Err(std::sync::mpsc::RecvTimeoutError::Timeout) => drop(own_watch.check()),
                    Err(std::sync::mpsc::RecvTimeoutError::Disconnected) => return results,
                }
            }
        });
        own_watch.check()?;
        results.sort_by_key(|(order, _)| *order);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
