//! The notes on a sink's tables, each with the relation that it speaks of. A sink's notes outlive it, so that the next
//! sink of the same source can adopt its tables.

use std::collections::HashMap;

use client::postgres::{SqlArgument, SqlOutcome};
use engine::delivery::errors::stopped;
use engine::delivery::shape::TargetShape;
use engine::delivery::target::TableCreation;
use engine::delivery::target_table::{TargetContents, TargetTable};
use model::error::Result;
use model::schema::TableName;
use model::version::TableId;
use serde::Deserialize;

use super::catalog::CatalogTable;
use super::database::MirrorDatabase;
use crate::target_host::TargetHost;
use crate::target_watermark::parse_stored;

pub struct LedgerIdentity {
    /// The token tells this sink from all others.
    pub token: String,
    /// This tells the source from others. In history mode it must also tell its history, whose seqs are in the rows.
    pub source: String,
}

/// This is a note, of any sink, on a relation.
#[derive(Deserialize)]
struct RelationClaim {
    token: String,
    source: String,
    form: String,
    body: TargetTable,
}

pub struct MirrorLedger {
    identity: LedgerIdentity,
    form: String,
    /// The sink has made or adopted these relations. Another one of the same name is not its own.
    relations: HashMap<TableName, u32>,
}

impl MirrorLedger {
    pub fn new(identity: LedgerIdentity, form: String) -> Self {
        Self { identity, form, relations: HashMap::new() }
    }

    /// In `sql`, the word `ledger` stands for the table, and `$1` for the sink's token.
    fn run(&self, database: &mut dyn MirrorDatabase, sql: &str, arguments: &[&str]) -> Result<SqlOutcome> {
        let all = [self.identity.token.as_str()].into_iter().chain(arguments.iter().copied());
        let sql = sql.replace("ledger", &database.ledger_table());
        database.query_privileged(&sql, &Vec::from_iter(all.map(SqlArgument::text)))
    }

    pub fn recall(&mut self, database: &mut dyn MirrorDatabase) -> Result<Vec<TargetTable>> {
        self.run(
            database,
            "UPDATE ledger SET source = $2 WHERE token = $1 AND source <> $2",
            &[&self.identity.source],
        )?;
        let sql = "SELECT json_build_array(relation::oid::bigint, body)::text FROM ledger WHERE token = $1";
        self.relations.clear();
        let mut notes = Vec::new();
        for json in self.run(database, sql, &[])?.into_column() {
            let (relation, noted): (u32, TargetTable) = parse_stored(&json)?;
            self.relations.insert(noted.shape.name.clone(), relation);
            notes.push(noted);
        }
        Ok(notes)
    }

    pub fn is_own(&self, held: &CatalogTable) -> bool {
        self.relations.get(&held.name) == Some(&held.oid)
    }

    /// Has the notes that are written from now on under that name speak of that relation.
    pub fn bind(&mut self, name: &TableName, relation: u32) {
        self.relations.insert(name.clone(), relation);
    }

    fn relation_of(&self, noted: &TargetTable) -> String {
        self.relations.get(&noted.shape.name).copied().unwrap_or(0).to_string()
    }

    pub fn remember(&self, database: &mut dyn MirrorDatabase, noted: &TargetTable) -> Result<()> {
        let sql =
            "INSERT INTO ledger VALUES ($1, $2::integer, $3::oid, $4, $5, $6, $7::json) ON CONFLICT (token, table_id)
                   DO UPDATE SET relation = excluded.relation, tenant = excluded.tenant, body = excluded.body";
        let table = noted.table.0.to_string();
        let body = serde_json::to_string(noted).unwrap_or_default();
        let relation = self.relation_of(noted);
        self.run(database, sql, &[&table, &relation, &self.identity.source, &self.form, tenant_of(noted), &body])
            .map(drop)
    }

    pub fn forget(&self, database: &mut dyn MirrorDatabase, table: TableId) -> Result<()> {
        self.run(database, "DELETE FROM ledger WHERE token = $1 AND table_id = $2::integer", &[&table.0.to_string()])
            .map(drop)
    }

    /// Returns the different shapes in which the other tenants are written to the table. They name no tenant.
    pub fn partners(&self, database: &mut dyn MirrorDatabase, noted: &TargetTable) -> Result<Vec<TargetShape>> {
        if noted.shape.tenant.is_none() {
            return Ok(Vec::new());
        }
        let sql = "SELECT DISTINCT ((body -> 'shape')::jsonb - 'tenant')::text FROM ledger
                   WHERE relation = $3::oid AND NOT (token = $1 AND table_id = $2::integer)";
        let shapes = self.run(database, sql, &[&noted.table.0.to_string(), &self.relation_of(noted)])?.into_column();
        shapes.iter().map(|json| parse_stored(json)).collect()
    }

    /// Decides whether a source table may have a relation that is there already. `Ready` says that it joins other tenants.
    pub fn claim(
        &mut self,
        database: &mut dyn MirrorDatabase,
        host: &dyn TargetHost,
        noted: &TargetTable,
        held: &CatalogTable,
    ) -> Result<TableCreation> {
        let refuse = |detail: String, hint: &str| {
            Ok(TableCreation::Refused(stopped(format!("the table {} already exists", held.name), detail, hint)))
        };
        let elsewhere = "Drop or rename that table, or choose another name with mysql_cdc.alter_sink(rename => …).";
        let Some(claim) = self.nearest_claim(database, noted, held)? else {
            return refuse("No sink created it, and a sink never takes over a table of yours.".into(), elsewhere);
        };
        if claim.form != self.form {
            return refuse(format!("It was made as a {}, and this sink keeps a {}.", claim.form, self.form), elsewhere);
        }
        if !held.is_owned {
            return refuse("The sink lacks the rights of its owner.".into(), "Give the table to the sink's role.");
        }
        if claim.body.shape.tenant != noted.shape.tenant {
            self.bind(&held.name, held.oid);
            return Ok(TableCreation::Ready);
        }
        if claim.token == self.identity.token {
            let hint = "Map one of the two with mysql_cdc.alter_sink(rename => …), or join them with database_column.";
            return refuse(format!("The sink keeps {} there.", claim.body.origin), hint);
        }
        if claim.source != self.identity.source || host.has_sink(&claim.token) {
            return refuse("Another sink writes to it, or one of another source made it.".into(), elsewhere);
        }
        let sql = "DELETE FROM ledger WHERE token = $2 AND token <> $1 AND table_id = $3::integer";
        self.run(database, sql, &[&claim.token, &claim.body.table.0.to_string()])?;
        self.bind(&held.name, held.oid);
        let mut inherited = claim.body;
        inherited.shape.name = held.name.clone();
        if inherited.contents == TargetContents::InStep
            && let Some(seq) = database.watermark_of(&claim.token)?
        {
            inherited.contents = TargetContents::At(seq);
        }
        Ok(TableCreation::Inherited(inherited))
    }

    /// Returns the claim on the relation for the same tenant, or else any.
    fn nearest_claim(
        &self,
        database: &mut dyn MirrorDatabase,
        noted: &TargetTable,
        held: &CatalogTable,
    ) -> Result<Option<RelationClaim>> {
        let sql = "SELECT to_json(claim)::text FROM (
                       (SELECT * FROM ledger WHERE relation = $2::oid AND tenant = $3 ORDER BY token = $1 DESC)
                       UNION ALL SELECT * FROM ledger WHERE relation = $2::oid LIMIT 1) claim";
        let json = self.run(database, sql, &[&held.oid.to_string(), tenant_of(noted)])?.into_value();
        json.as_deref().map(parse_stored).transpose()
    }
}

fn tenant_of(noted: &TargetTable) -> &str {
    noted.shape.tenant.as_deref().unwrap_or_default()
}
