//! Tables in MySQL or MariaDB. The watermark, and what is held of each table, are rows in the target's database
//! `mysql_cdc`, and commit with the rows that they speak of.

mod link;
mod rows;
mod tables;

use std::collections::HashMap;

use client::options::SourceOptions;
use engine::delivery::held::TargetTable;
use engine::delivery::net::Writes;
use engine::delivery::shape::{ShapeChange, TargetColumn, TargetShape};
use engine::render::copy::Dialect;
pub use link::Link;
use model::change::Seq;
use model::error::{Error, ErrorCode};
use model::layout::Layout;
use model::pattern::Filter;
use model::schema::TableName;
use model::value::text_literal;
use model::version::TableId;
use tables::Inspected;

use super::target::{Fill, SinkTarget, stopped};
use super::{Host, Result};
use crate::fault::stored;
use crate::ffi::transaction;
use crate::storage::commit_log::CommitLog;
use crate::storage::sink::Sink;

pub struct MySql {
    link: Link,
    sink: Sink,
    /// The sink's token, as a literal.
    token: String,
    /// Tells this source from others that write to the same target.
    source_label: String,
    dialect: Dialect,
    /// What the source captures, if the target is that same server.
    captured: Option<Filter>,
    /// The watermark, as the target has it.
    seq: Option<Seq>,
    inspected: HashMap<TableName, Inspected>,
}

/// A table's claim on one of the target's.
struct Claim {
    token: String,
    source_label: String,
    held: TargetTable,
}

impl MySql {
    pub fn open(sink: &Sink, host: &Host) -> Result<Self> {
        if host.options[0].is_empty() {
            let detail = "Its foreign server was dropped.";
            return Err(stopped("the sink has no target", detail, "Create the server and its user mapping again."));
        }
        let endpoint = SourceOptions::parse(&host.options[0])?.endpoint;
        let mut link = Link::open(&endpoint, sink.options.timeout, host.pulse.clone())?;
        link.take_lock(&sink.token)?;
        let server = sink.source.progress()?.resume_point.server;
        // MariaDB's servers are known only by a number, which many leave at its default.
        let is_source = |source: &SourceOptions| {
            link.identity == *server && (!link.server.is_mariadb() || source.endpoint.port == endpoint.port)
        };
        let captured = SourceOptions::parse(&host.options[1]).ok().filter(is_source).map(|source| source.filter);
        let collations = link.run("SHOW COLLATION")?.rows.into_iter().flat_map(|row| row.into_iter().next()).collect();
        let target = Self {
            dialect: Dialect { server: link.server, collations },
            token: text_literal(&sink.token),
            source_label: format!("{} {server}", sink.source.source()?.name),
            sink: sink.clone(),
            seq: None,
            inspected: HashMap::new(),
            captured,
            link,
        };
        target.require_uncaptured(&TableName::new("mysql_cdc", "sink")).map(|()| target)
    }

    fn require_uncaptured(&self, name: &TableName) -> Result<()> {
        if self.captured.as_ref().is_some_and(|captured| captured.captures(name)) {
            let detail = "The target is the source's own server, and the source captures that table.";
            let hint = "Exclude it from the source, or give it another database with rename.";
            return Err(stopped(format!("the sink would read what it writes to {name}"), detail, hint));
        }
        Ok(())
    }

    fn position(&self, seq: Seq) -> String {
        let commit = CommitLog::open(self.sink.source).holding(seq);
        commit.map(|(_, commit)| commit.place.position.to_string()).unwrap_or_default()
    }

    /// After a restore of either side, the watermark may speak of a history that is not this one.
    fn check_watermark(&self, seq: Seq, position: &str) -> Result<()> {
        let (source, last) = (self.sink.source.source()?, self.sink.source.watermark()?.seq);
        let (message, hint) =
            ("the target does not fit the history", "Drop the sink and its tables, and add it again.");
        let detail = |trouble: &str| format!("Its watermark is {seq}, at {position}, {trouble}.");
        if seq > last {
            Err(Error::new(ErrorCode::Unreachable, message, detail("which capture has not reached"), hint))
        } else if seq < source.horizon {
            Err(stopped(message, detail("which is pruned"), hint))
        } else if self.position(seq) != position {
            Err(stopped(message, detail("where the history has another transaction"), hint))
        } else {
            Ok(())
        }
    }

    /// Under which claims on one table meet.
    fn claimed_name(&self, name: &TableName) -> String {
        text_literal(&if self.link.lower_case_names { name.quoted().to_lowercase() } else { name.quoted() })
    }

    /// Those of other tables on the same one.
    fn claims(&mut self, held: &TargetTable) -> Result<Vec<Claim>> {
        let sql = format!(
            "SELECT token, source, body FROM mysql_cdc.sink_table WHERE target = {} AND NOT (token = {} AND table_id = {})",
            self.claimed_name(&held.shape.name),
            self.token,
            held.table.0
        );
        let claim = |row: Vec<String>| {
            let [token, source_label, body] = row.try_into().ok()?;
            Some(Claim { token, source_label, held: stored(body.as_bytes()) })
        };
        Ok(self.link.run(&sql)?.rows.into_iter().filter_map(claim).collect())
    }

    /// Fails if another writer has moved it.
    fn write_watermark(&mut self, seq: Seq) -> Result<()> {
        let (token, position) = (&self.token, text_literal(&self.position(seq)));
        let sql = match self.seq {
            Some(old) if old == seq => return Ok(()),
            Some(old) => format!(
                "UPDATE mysql_cdc.sink SET seq = {seq}, position = {position} WHERE token = {token} AND seq = {old}"
            ),
            None => format!(
                "INSERT INTO mysql_cdc.sink VALUES ({token}, {}, {seq}, {position})",
                text_literal(&self.sink.name)
            ),
        };
        if self.link.run(&sql)?.affected != 1 {
            let hint = "Make sure that no restored copy of this database runs the same sink.";
            return Err(stopped("the sink's watermark has moved", "Something else changed it in the target.", hint));
        }
        self.seq = Some(seq);
        Ok(())
    }
}

impl SinkTarget for MySql {
    fn recall(&mut self) -> Result<(Option<Seq>, Vec<TargetTable>)> {
        let found = self.link.run(&format!("SELECT seq, position FROM mysql_cdc.sink WHERE token = {}", self.token))?;
        if let Some([seq, position]) = found.rows.first().map(Vec::as_slice) {
            let seq = *self.seq.insert(Seq(seq.parse().unwrap_or(i64::MAX)));
            self.check_watermark(seq, position)?;
        } else if self.sink.seq.is_some() && !self.sink.options.snapshot {
            let detail = "It is another server, or its database mysql_cdc was dropped.";
            return Err(stopped(
                "the target has lost the sink's watermark",
                detail,
                "Drop the sink, and add it again.",
            ));
        }
        let held = self.link.run(&format!("SELECT body FROM mysql_cdc.sink_table WHERE token = {}", self.token))?;
        Ok((self.seq, held.rows.iter().flatten().map(|body| stored(body.as_bytes())).collect()))
    }

    fn remember(&mut self, held: &TargetTable) -> Result<()> {
        let [source, body] =
            [&self.source_label, &serde_json::to_string(held).unwrap_or_default()].map(|text| text_literal(text));
        let (token, table, target) = (&self.token, held.table.0, self.claimed_name(&held.shape.name));
        self.link
            .run(&format!("REPLACE INTO mysql_cdc.sink_table VALUES ({token}, {table}, {target}, {source}, {body})"))
            .map(drop)
    }

    fn forget(&mut self, table: TableId) -> Result<()> {
        let sql = format!("DELETE FROM mysql_cdc.sink_table WHERE token = {} AND table_id = {}", self.token, table.0);
        self.link.run(&sql).map(drop)
    }

    /// Also lets go of the worker's snapshot, which would hold up vacuum.
    fn checkpoint(&mut self) -> Result<()> {
        self.link.run("COMMIT")?;
        transaction::refresh_snapshot();
        Ok(())
    }

    fn commit(&mut self, seq: Seq) -> Result<()> {
        self.write_watermark(seq)?;
        self.link.run("COMMIT").map(drop)
    }

    fn ping(&mut self) -> Result<()> {
        self.link.run("COMMIT").map(drop)
    }

    /// Only the key is `NOT NULL`: a value may be redacted, or a shard lack the column.
    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape {
        let definition = &layout.version.definition;
        let key = Vec::from_iter(layout.key.iter().map(|&slot| layout.column(slot).id).map(|id| {
            let part = definition.key_index().and_then(|index| index.parts.iter().find(|part| part.column == Some(id)));
            (id, part.and_then(|part| part.prefix))
        }));
        let fields = layout.table_order().map(|column| {
            let null = if key.iter().any(|(id, _)| *id == column.id) { "NOT NULL" } else { "NULL" };
            TargetColumn {
                id: column.id,
                name: column.name.clone(),
                kind: format!("{} {null}", self.dialect.declare(column)),
            }
        });
        TargetShape { name, fields: fields.collect(), key }
    }

    fn exists(&mut self, held: &TargetTable) -> Result<bool> {
        Ok(self.inspect(&held.shape.name)?.is_some())
    }

    fn partners(&mut self, held: &TargetTable) -> Result<Vec<TargetShape>> {
        Ok(self.claims(held)?.into_iter().map(|claim| claim.held.shape).collect())
    }

    fn create(&mut self, held: &mut TargetTable) -> Result<()> {
        self.create_or_adopt(held)
    }

    fn rename(&mut self, held: &TargetTable, to: &TableName) -> Result<bool> {
        self.rename_table(held, to)
    }

    fn alter(&mut self, shape: &TargetShape, step: &ShapeChange, fill: Fill<'_>) -> Result<()> {
        self.take_step(shape, step, fill)
    }

    fn drop_table(&mut self, shape: &TargetShape) -> Result<()> {
        self.define(&shape.name, &format!("DROP TABLE IF EXISTS {}", shape.name.quoted()))
    }

    fn clear(&mut self, shape: &TargetShape) -> Result<()> {
        self.link.run_long(&format!("DELETE FROM {}", shape.name.quoted())).map(drop)
    }

    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()> {
        self.write_rows(shape, layout, writes)
    }
}
