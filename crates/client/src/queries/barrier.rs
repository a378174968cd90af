//! Finds out whether a plain read sees all that was logged up to a position.
//!
//! A transaction is in the binlog a moment before its engine shows it to other sessions.

use std::time::{Duration, Instant};

use model::error::Result;
use model::gtid::GtidSet;
use model::position::Position;
use model::schema::TableName;

use super::locks;
use super::plan::CopyPlan;
use super::session::QuerySession;

const BARRIER_WAIT: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// All that was logged up to a barrier must be visible to a read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Barrier {
    pub position: Position,
    /// This set holds every GTID up to `position`.
    pub gtids: Option<GtidSet>,
}

/// The tracker remembers what a session has waited for, so that each chunk of a copy need not wait again.
#[derive(Default)]
pub struct BarrierTracker {
    /// This is the last barrier that was proved visible to a plain read.
    visible: Option<Position>,
    /// This is the last barrier that was looked at. It is not waited for again.
    awaited: Option<Position>,
    /// This is the last table without transactions whose writers were waited for, with the barrier of that time.
    writers_awaited: Option<(TableName, Position)>,
}

enum BarrierVisibility {
    Visible,
    NotYet,
    /// The server cannot say, now or soon.
    Unknown,
}

impl BarrierTracker {
    /// Waits a short while for proof that InnoDB shows all before the barrier. Returns whether there is such proof.
    pub fn await_visible(&mut self, session: &mut QuerySession, barrier: &Barrier) -> Result<bool> {
        let was_awaited = self.awaited.as_ref() == Some(&barrier.position);
        self.awaited = Some(barrier.position.clone());
        let started = Instant::now();
        while self.visible.as_ref() != Some(&barrier.position) {
            match visibility(session, barrier)? {
                BarrierVisibility::Visible => self.visible = Some(barrier.position.clone()),
                BarrierVisibility::NotYet if !was_awaited && started.elapsed() < BARRIER_WAIT => {
                    std::thread::sleep(POLL_INTERVAL);
                }
                BarrierVisibility::NotYet | BarrierVisibility::Unknown => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Waits until a table without transactions shows all before the barrier.
    pub fn await_writers(&mut self, session: &mut QuerySession, plan: &CopyPlan, barrier: &Barrier) -> Result<()> {
        let wanted = Some((plan.name.clone(), barrier.position.clone()));
        if self.writers_awaited != wanted {
            locks::await_writers(session, plan).map_err(|error| plan.name_in(error))?;
            self.writers_awaited = wanted;
        }
        Ok(())
    }
}

fn visibility(session: &mut QuerySession, barrier: &Barrier) -> Result<BarrierVisibility> {
    if session.info.is_mariadb() {
        return Ok(match session.snapshot_position()? {
            Some(committed) if committed >= barrier.position => BarrierVisibility::Visible,
            Some(_) => BarrierVisibility::NotYet,
            None => BarrierVisibility::Unknown,
        });
    }
    // A rotation waits for the commits of the file that it closes.
    let end = session.binlog_end()?;
    if end.series() == barrier.position.series() && end.file_number() > barrier.position.file_number() {
        return Ok(BarrierVisibility::Visible);
    }
    let state = session.connection.record("SELECT @@GLOBAL.gtid_mode, @@GLOBAL.gtid_executed")?;
    let is_logged = end.series() == barrier.position.series() && end >= barrier.position;
    if state.text(0) == "OFF" && is_logged && has_no_commit_under_way(session)? {
        return Ok(BarrierVisibility::Visible);
    }
    let Some(gtids) = barrier.gtids.as_ref().filter(|gtids| state.text(0) == "ON" && !gtids.is_empty()) else {
        return Ok(BarrierVisibility::Unknown);
    };
    Ok(match GtidSet::parse(&state.text(1)) {
        Some(executed) if executed.contains_all(gtids) => BarrierVisibility::Visible,
        Some(_) => BarrierVisibility::NotYet,
        None => BarrierVisibility::Unknown,
    })
}

/// Without GTIDs, MySQL counts a transaction as ongoing from before it is logged until its engine has committed it.
/// Before 8.0.30, an `XA COMMIT` from another session may leave the count too early.
fn has_no_commit_under_way(session: &mut QuerySession) -> Result<bool> {
    if !session.info.is_mysql_since(80030) {
        return Ok(false);
    }
    let [ongoing] = session.connection.show("GLOBAL STATUS", ["Ongoing_anonymous_transaction_count"])?;
    Ok(ongoing == "0")
}
