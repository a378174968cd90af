//! What a session needs of the process that runs it.

use model::error::Result;
use model::position::Position;
use serde::{Deserialize, Serialize};

use crate::capture::Findings;
use crate::upkeep::UpkeepRound;

/// A problem that degrades health for as long as it is reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub message: String,
    pub hint: String,
}

/// What a running session says of itself, a few times a second.
pub struct SessionReport {
    pub lag_seconds: f64,
    pub rows_per_second: f64,
    pub received: Option<Position>,
    pub writing: Position,
    pub warnings: Vec<Warning>,
}

/// A call of `verify`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct VerifyRequest {
    pub id: u64,
    /// These are whole names. `None` means all tables.
    pub tables: Option<Vec<String>>,
    pub repair: bool,
}

#[derive(Serialize, Deserialize)]
pub struct VerifyResponse {
    /// This is the id of the request.
    pub id: u64,
    pub findings: Vec<Findings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Warning,
    Error,
}

pub trait SessionHost {
    /// The number of the last request. A user makes one to have the session catch up, or look at its settings again.
    fn requested(&self) -> u64;
    /// All that the server had committed at this request is now in the history, and no copy is left to wait for.
    fn serve(&mut self, request: u64);
    /// The call of `verify` that has no response yet.
    fn verify_request(&self) -> Option<VerifyRequest>;
    fn respond(&mut self, response: VerifyResponse) -> Result<()>;

    /// This and the next are called within the writer's transaction. The settings must then stay as they are until it
    /// ends.
    fn has_new_settings(&self) -> bool;
    /// Whether someone waits for the session to end, such as a `DROP DATABASE`.
    fn must_leave(&self) -> bool;
    /// Whether a running sink delivers what the session commits.
    fn has_sinks(&self) -> bool;
    /// Is told of each commit.
    fn committed(&mut self);

    /// Does a round of upkeep, in transactions of its own. It says whether more is left, or why it failed.
    fn upkeep(&mut self, round: UpkeepRound) -> std::result::Result<bool, String>;
    /// Is told before a copy begins, and after it has ended. Nobody may free changes in between.
    fn set_copying(&mut self, is_copying: bool);

    /// Gives a sign of life.
    fn heartbeat(&mut self);
    fn report(&mut self, report: SessionReport);
    /// The text completes a sentence about the source, and holds no value of a row.
    fn log(&mut self, level: LogLevel, text: &str);
    /// Logs how far capture has come. It is called within the writer's transaction.
    fn log_progress(&mut self);
}
