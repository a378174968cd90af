//! What can go wrong with a source, by what is to be done about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// The network, a restart, a silent peer: trying again may mend it.
    Unreachable,
    /// MySQL refuses the login, or TLS cannot be agreed.
    Login,
    /// A setting, grant or argument rules capture out.
    Setup,
    /// The binlog's bytes are wrong.
    Damaged,
    /// Changes are missing, and the option `on_gap` says to stop.
    Gap,
    /// MySQL refused one query; the connection is sound.
    Query,
    Cancelled,
}

/// Never holds a password. Only the detail of a sink's error may hold a row's values.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}: {detail}")]
pub struct SourceError {
    pub class: ErrorClass,
    pub message: String,
    /// The cause. One from MySQL reads `MySQL error 1045 (28000): Access denied…`.
    pub detail: String,
    pub hint: String,
    /// MySQL's error number, if the cause came from MySQL.
    pub code: Option<u16>,
}

impl SourceError {
    pub fn new(
        class: ErrorClass,
        message: impl Into<String>,
        detail: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self { class, message: message.into(), detail: detail.into(), hint: hint.into(), code: None }
    }
}

/// Tells blocked calls, on any thread, to give up.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<(), SourceError> {
        if self.0.load(Ordering::Relaxed) {
            return Err(SourceError::new(ErrorClass::Cancelled, "cancelled", "The caller gave up.", ""));
        }
        Ok(())
    }
}
