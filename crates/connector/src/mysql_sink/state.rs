//! A sink's rows in the target's tables `mysql_cdc.sink` and `mysql_cdc.sink_table`: its watermark, and its notes.

use engine::delivery::errors::stopped;
use engine::delivery::target_table::TargetTable;
use engine::query::Source;
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::schema::TableName;
use model::value::text_literal;
use model::version::TableId;

use super::link::TargetLink;

/// This is the note of a source's table that is written to one of the target's.
pub struct TableClaim {
    pub is_of_this_sink: bool,
    pub is_of_this_source: bool,
    pub noted: TargetTable,
}

pub struct SinkStateRows {
    source: Source,
    sink_name: String,
    /// The token tells this sink from all others, of any database.
    token: String,
    /// The label tells this source from others that write to the same target.
    source_label: String,
    /// This is the watermark as the target has it.
    watermark: Option<Seq>,
}

impl SinkStateRows {
    /// `server` is the identity of the source's server.
    pub fn new(source: Source, server: &str, sink_name: String, token: String) -> Self {
        let source_label = format!("{} {server}", source.name());
        Self { source, sink_name, token, source_label, watermark: None }
    }

    fn token_literal(&self) -> String {
        text_literal(&self.token)
    }

    /// Returns the binlog position of the transaction that holds the seq.
    fn position(&self, seq: Seq) -> String {
        let stored = self.source.history.commit_log().holding(seq);
        stored.map(|stored| stored.commit.place.position.to_string()).unwrap_or_default()
    }

    pub fn read_watermark(&mut self, link: &mut TargetLink) -> Result<Option<Seq>> {
        let sql = format!("SELECT seq, position FROM mysql_cdc.sink WHERE token = {}", self.token_literal());
        if let Some([seq, position]) = link.run(&sql)?.rows.first().map(Vec::as_slice) {
            let seq = Seq(seq.parse().unwrap_or(i64::MAX));
            self.check_watermark(seq, position)?;
            self.watermark = Some(seq);
        }
        Ok(self.watermark)
    }

    /// After a restore of either side, the watermark may speak of a history that is not this one.
    fn check_watermark(&self, seq: Seq, position: &str) -> Result<()> {
        let horizon = self.source.history.state()?.horizon;
        let last = self.source.history.watermark()?.seq;
        let message = "the target does not fit the history";
        let detail = |trouble: &str| format!("Its watermark is {seq}, at {position}, {trouble}.");
        let hint = "Drop the sink and its tables, and add it again.";
        if seq > last {
            Err(Error::new(ErrorCode::Unreachable, message, detail("which capture has not reached"), hint))
        } else if seq < horizon {
            Err(stopped(message, detail("which is pruned"), hint))
        } else if self.position(seq) != position {
            Err(stopped(message, detail("where the history has another transaction"), hint))
        } else {
            Ok(())
        }
    }

    /// Fails if another writer has moved the watermark.
    pub fn write_watermark(&mut self, link: &mut TargetLink, seq: Seq) -> Result<()> {
        let token = self.token_literal();
        let position = text_literal(&self.position(seq));
        let sql = match self.watermark {
            Some(old) if old == seq => return Ok(()),
            Some(old) => format!(
                "UPDATE mysql_cdc.sink SET seq = {seq}, position = {position} WHERE token = {token} AND seq = {old}"
            ),
            None => {
                let name = text_literal(&self.sink_name);
                format!("INSERT INTO mysql_cdc.sink VALUES ({token}, {name}, {seq}, {position})")
            }
        };
        if link.run(&sql)?.affected != 1 {
            let hint = "Make sure that no restored copy of this database runs the same sink.";
            return Err(stopped("the sink's watermark has moved", "Something else changed it in the target.", hint));
        }
        self.watermark = Some(seq);
        Ok(())
    }

    pub fn read_notes(&self, link: &mut TargetLink) -> Result<Vec<TargetTable>> {
        let sql = format!("SELECT body FROM mysql_cdc.sink_table WHERE token = {}", self.token_literal());
        link.run(&sql)?.rows.iter().flatten().map(|body| parse_note(body)).collect()
    }

    pub fn write_note(&self, link: &mut TargetLink, noted: &TargetTable) -> Result<()> {
        let token = self.token_literal();
        let table = noted.table.0;
        let target = claimed_name(link, &noted.shape.name);
        let source = text_literal(&self.source_label);
        let body = text_literal(&serde_json::to_string(noted).unwrap_or_default());
        let sql = format!("REPLACE INTO mysql_cdc.sink_table VALUES ({token}, {table}, {target}, {source}, {body})");
        link.run(&sql).map(drop)
    }

    pub fn delete_note(&self, link: &mut TargetLink, table: TableId) -> Result<()> {
        let token = self.token_literal();
        link.run(&format!("DELETE FROM mysql_cdc.sink_table WHERE token = {token} AND table_id = {}", table.0))
            .map(drop)
    }

    /// Returns the claims that other tables, of any sink, have on the same table of the target.
    pub fn other_claims(&self, link: &mut TargetLink, noted: &TargetTable) -> Result<Vec<TableClaim>> {
        let sql = format!(
            "SELECT token, source, body FROM mysql_cdc.sink_table WHERE target = {} AND NOT (token = {} AND table_id = {})",
            claimed_name(link, &noted.shape.name),
            self.token_literal(),
            noted.table.0
        );
        let mut claims = Vec::new();
        for row in link.run(&sql)?.rows {
            if let [token, source_label, body] = row.as_slice() {
                claims.push(TableClaim {
                    is_of_this_sink: *token == self.token,
                    is_of_this_source: *source_label == self.source_label,
                    noted: parse_note(body)?,
                });
            }
        }
        Ok(claims)
    }
}

/// Returns the literal under which all claims on one table meet, however they spell its name.
fn claimed_name(link: &TargetLink, name: &TableName) -> String {
    let quoted = name.quoted();
    text_literal(&if link.lower_case_names { quoted.to_lowercase() } else { quoted })
}

fn parse_note(body: &str) -> Result<TargetTable> {
    serde_json::from_str(body).map_err(|error| {
        let detail = format!("Its JSON is not as expected, at line {}, column {}.", error.line(), error.column());
        let hint = "Restore the schema mysql_cdc from a backup.";
        Error::new(ErrorCode::Damaged, "mysql_cdc cannot read its own stored state", detail, hint)
    })
}
