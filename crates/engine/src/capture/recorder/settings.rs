//! What a recorder is made from.

use std::time::Duration;

use super::stop::StopAt;
use crate::clock::Clock;

pub struct RecorderSettings {
    /// The recorder reads the time from this clock alone.
    pub clock: Clock,
    /// Whether tables are ever copied.
    pub copies: bool,
    /// How often each table is compared with MySQL unasked.
    pub verify_every: Option<Duration>,
    /// The option `stop_at` as it is written, and what it means.
    pub stop: Option<(String, StopAt)>,
}
