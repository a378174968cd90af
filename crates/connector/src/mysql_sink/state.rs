//! A sink's rows in the target's tables `mysql_cdc.sink` and `mysql_cdc.sink_table`: its watermark, and its notes.

use std::collections::BTreeSet;

use engine::delivery::errors::stopped;
use engine::delivery::target_table::TargetTable;
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::schema::TableName;
use model::value::text_literal;
use model::version::TableId;

use super::link::TargetLink;
use crate::target_watermark::{WatermarkCheck, parse_stored};

/// This is the note of a source's table that is written to one of the target's.
pub struct TableClaim {
    pub token: String,
    pub is_of_this_sink: bool,
    pub is_of_this_source: bool,
    pub noted: TargetTable,
}

impl TableClaim {
    pub fn delete(&self, link: &mut TargetLink) -> Result<()> {
        delete_note(link, &self.token, self.noted.table)
    }
}

pub struct SinkStateRows {
    check: WatermarkCheck,
    sink_name: String,
    /// The token tells this sink from all others, of any database.
    token: String,
    /// The label tells this source from others that write to the same target.
    source_label: String,
    /// This is the watermark as the target has it.
    watermark: Option<Seq>,
    /// The sink has a note on each of these tables.
    noted: BTreeSet<TableId>,
}

impl SinkStateRows {
    pub fn new(check: WatermarkCheck, source_label: String, sink_name: String, token: String) -> Self {
        Self { check, sink_name, token, source_label, watermark: None, noted: BTreeSet::new() }
    }

    fn token_literal(&self) -> String {
        text_literal(&self.token)
    }

    pub fn read_watermark(&mut self, link: &mut TargetLink) -> Result<Option<Seq>> {
        let sql = format!("SELECT seq, position FROM mysql_cdc.sink WHERE token = {}", self.token_literal());
        let rows = link.run(&sql)?.rows;
        self.watermark = self.check.accept(rows.first().map(|row| (row[0].as_str(), row[1].as_str())))?;
        Ok(self.watermark)
    }

    /// Fails if another writer has moved the watermark.
    pub fn write_watermark(&mut self, link: &mut TargetLink, seq: Seq) -> Result<()> {
        let token = self.token_literal();
        let position = text_literal(&self.check.position(seq));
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

    pub fn read_notes(&mut self, link: &mut TargetLink) -> Result<Vec<TargetTable>> {
        let sql = format!("SELECT body FROM mysql_cdc.sink_table WHERE token = {}", self.token_literal());
        let bodies = link.run(&sql)?.rows;
        let notes: Vec<TargetTable> = bodies.iter().flatten().map(|body| parse_stored(body)).collect::<Result<_>>()?;
        self.noted = notes.iter().map(|noted| noted.table).collect();
        Ok(notes)
    }

    /// Fails if another sink has deleted a note, as it does when it finds a shared table gone. The sink then starts
    /// again, and loads that table.
    pub fn require_notes(&self, link: &mut TargetLink) -> Result<()> {
        let sql = format!("SELECT COUNT(*) FROM mysql_cdc.sink_table WHERE token = {}", self.token_literal());
        require_count(link, &sql, self.noted.len())
    }

    fn require_note(&self, link: &mut TargetLink, table: TableId) -> Result<()> {
        let token = self.token_literal();
        let sql = format!("SELECT COUNT(*) FROM mysql_cdc.sink_table WHERE token = {token} AND table_id = {}", table.0);
        require_count(link, &sql, 1)
    }

    pub fn write_note(&mut self, link: &mut TargetLink, noted: &TargetTable) -> Result<()> {
        // A note that another sink has deleted must not come back.
        if self.noted.contains(&noted.table) {
            self.require_note(link, noted.table)?;
        }
        self.noted.insert(noted.table);
        let token = self.token_literal();
        let table = noted.table.0;
        let target = claimed_name(link, &noted.shape.name);
        let source = text_literal(&self.source_label);
        let body = text_literal(&serde_json::to_string(noted).unwrap_or_default());
        let sql = format!("REPLACE INTO mysql_cdc.sink_table VALUES ({token}, {table}, {target}, {source}, {body})");
        link.run(&sql).map(drop)
    }

    pub fn delete_note(&mut self, link: &mut TargetLink, table: TableId) -> Result<()> {
        self.noted.remove(&table);
        delete_note(link, &self.token, table)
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
                    token: token.clone(),
                    is_of_this_sink: *token == self.token,
                    is_of_this_source: *source_label == self.source_label,
                    noted: parse_stored(body)?,
                });
            }
        }
        Ok(claims)
    }
}

fn require_count(link: &mut TargetLink, count_of_notes: &str, expected: usize) -> Result<()> {
    if link.value(count_of_notes)? == expected.to_string() {
        return Ok(());
    }
    let detail = "Another sink has found a table gone that the two share, and has made it again.";
    Err(Error::new(
        ErrorCode::Unreachable,
        "the sink has lost its rows in a table",
        detail,
        "The sink loads them again.",
    ))
}

/// Returns the literal under which all claims on one table meet, however they spell its name.
fn claimed_name(link: &TargetLink, name: &TableName) -> String {
    let quoted = name.quoted();
    text_literal(&if link.lower_case_names { quoted.to_lowercase() } else { quoted })
}

fn delete_note(link: &mut TargetLink, token: &str, table: TableId) -> Result<()> {
    let token = text_literal(token);
    link.run(&format!("DELETE FROM mysql_cdc.sink_table WHERE token = {token} AND table_id = {}", table.0)).map(drop)
}
