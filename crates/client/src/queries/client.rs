//! The questions that other crates can ask of a source's server.

use std::time::Duration;

use model::account::ConnectionList;
use model::error::Result;
use model::formulas::Formulas;
use model::jsonb::Cells;
use model::listing::{Listed, Listing};
use model::pattern::Filter;
use model::position::Position;
use model::probe::Probe;
use model::schema::TableName;
use model::server::Server;

use super::accounts::ConnectionLister;
use super::barrier::{Barrier, BarrierTracker};
use super::catalog::{self, Discovered, TableBehaviour};
use super::check::PreflightCheck;
use super::chunk::{self, ChunkCursor, ChunkEnd};
use super::json_probes::JsonProbes;
use super::plan::{CopyPlan, RowSink};
use super::session::QuerySession;
use super::status::{self, Durability, Replication};
use super::{generated, grants, keyless, preflight};
use crate::cancel::Cancel;
use crate::endpoint::Endpoint;
use crate::options::BinlogFilters;

/// A client is one session. After an error of any code but `Query` and `BadArgument`, make a new one.
pub struct Client {
    session: QuerySession,
    barriers: BarrierTracker,
    lister: ConnectionLister,
    /// The probes of the last chunk most likely serve the next.
    json_probes: Option<JsonProbes>,
}

impl Client {
    pub fn connect(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let session = QuerySession::open(endpoint, cancel)?;
        Ok(Self {
            session,
            barriers: BarrierTracker::default(),
            lister: ConnectionLister::default(),
            json_probes: None,
        })
    }

    pub fn server(&self) -> Server {
        self.session.info.server
    }

    pub fn lower_case_names(&self) -> bool {
        self.session.info.lower_case_names
    }

    /// Returns the end of the binlog. The last transactions before it may not be visible to a read yet.
    pub fn position(&mut self) -> Result<Position> {
        self.session.binlog_end()
    }

    /// Reads the server's clock and then its position, so whatever was committed by that time lies before the position.
    pub fn probe(&mut self) -> Result<Probe> {
        status::probe(&mut self.session)
    }

    /// Whether the account has the `PROCESS` grant. A session that began before it was given cannot use it.
    pub fn may_see_connections(&mut self) -> Result<bool> {
        grants::may_see_connections(&mut self.session)
    }

    /// Lists the account behind each connection. `position` is that of the probe that this client has just made.
    pub fn connections(&mut self, position: Position) -> Result<ConnectionList> {
        self.lister.list(&mut self.session, position)
    }

    /// Returns how many rows the server sent for the last list of connections.
    pub fn listed_connections(&self) -> usize {
        self.lister.last_rows
    }

    /// Returns how long MySQL keeps a binlog file, or `None` if that is for ever.
    pub fn retention(&mut self) -> Result<Option<Duration>> {
        status::retention(&mut self.session)
    }

    /// Picks a `server_id` that neither the server nor any of its known replicas has.
    pub fn free_server_id(&mut self) -> Result<u32> {
        status::free_server_id(&mut self.session)
    }

    /// Returns the name of the setting that has a replica log what it applies, and whether it is on.
    pub fn logs_replicated(&mut self) -> Result<(&'static str, bool)> {
        status::logs_replicated(&mut self.session)
    }

    /// Reads what the server has applied as a replica. `last` is the previous answer, which can save a costly query.
    pub fn replication(&mut self, last: Option<&Replication>) -> Result<Replication> {
        status::replication(&mut self.session, last)
    }

    pub fn durability(&mut self) -> Result<Durability> {
        status::durability(&mut self.session)
    }

    pub fn system_keeps_utc(&mut self) -> Result<bool> {
        status::system_keeps_utc(&mut self.session)
    }

    /// Runs those checks of the preflight whose answers can change while capture runs.
    pub fn checks(&mut self, filter: &Filter, binlog_filters: BinlogFilters) -> Result<Vec<PreflightCheck>> {
        preflight::check_server(&mut self.session, filter, binlog_filters)
    }

    /// Lists the tables that the filter captures, by name.
    pub fn discover(&mut self, filter: &Filter) -> Result<Vec<Discovered>> {
        catalog::discover(&mut self.session, filter)
    }

    /// Returns MySQL's guess, which can be off by half. It is 0 for a table that is gone.
    pub fn estimate_rows(&mut self, name: &TableName) -> Result<u64> {
        catalog::estimate_rows(&mut self.session, name)
    }

    /// Lists every table of the databases in which one may be captured, those of `also`, and all their ancestors by
    /// foreign key. Tables that are excluded count, since one may be renamed into place.
    pub fn catalog(&mut self, filter: &Filter, also: &[TableName]) -> Result<Listing> {
        catalog::list(&mut self.session, filter, also)
    }

    pub fn behaviour(&mut self, name: &TableName) -> Result<TableBehaviour> {
        catalog::behaviour(&mut self.session, name)
    }

    /// Returns `None` if there is no such table.
    pub fn definition(&mut self, name: &TableName) -> Result<Option<Listed>> {
        catalog::definition(&mut self.session, name)
    }

    /// Is like [`Self::definition`], but it reads no rows, so labels may be unknown.
    pub fn show_create(&mut self, name: &TableName) -> Result<Option<Listed>> {
        catalog::show_create(&mut self.session, name)
    }

    /// Has MariaDB compute generated columns. Returns `None` if it refuses, or a value cannot be written or read.
    pub fn compute(&mut self, formulas: &Formulas, inputs: &[Cells]) -> Result<Option<Vec<Cells>>> {
        generated::compute(&mut self.session, formulas, inputs)
    }

    /// Reads the rows after the cursor. They are handed over once all are read, so that a slow `row` holds no lock,
    /// and an error from MySQL hands over none. A cursor from before a change in the key's order starts afresh.
    pub fn read_chunk(
        &mut self,
        plan: &CopyPlan,
        after: Option<&ChunkCursor>,
        barrier: &Barrier,
        row: RowSink<'_>,
    ) -> Result<ChunkEnd> {
        chunk::read(&mut self.session, &mut self.barriers, &mut self.json_probes, plan, after, barrier, row)
    }

    /// Reads a table without a key. Before the first row, `at` is given the position at which the table held exactly
    /// these rows. That position is not earlier than the server's position at the call.
    pub fn read_keyless(&mut self, plan: &CopyPlan, at: &mut dyn FnMut(Position), row: RowSink<'_>) -> Result<()> {
        keyless::read(&mut self.session, plan, at, row)
    }
}
