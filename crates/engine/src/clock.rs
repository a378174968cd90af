//! The clock by which the engine waits and backs off. The simulation moves it by hand, so that a seed decides all.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

#[derive(Clone, Debug, Default)]
pub enum Clock {
    #[default]
    System,
    /// This one stands still until it is [advanced](Self::advance). Its clones share one time.
    Manual(Rc<Cell<Instant>>),
}

impl Clock {
    pub fn manual() -> Self {
        Self::Manual(Rc::new(Cell::new(Instant::now())))
    }

    pub fn now(&self) -> Instant {
        match self {
            Self::System => Instant::now(),
            Self::Manual(now) => now.get(),
        }
    }

    /// The time that has passed since an instant of this clock.
    pub fn since(&self, earlier: Instant) -> Duration {
        self.now().saturating_duration_since(earlier)
    }

    /// Moves a manual clock on. The system's clock moves by itself.
    pub fn advance(&self, by: Duration) {
        if let Self::Manual(now) = self {
            now.set(now.get() + by);
        }
    }
}
