//! Postgres changes no type of a column that a view uses. So such views, and those on them, are dropped and made again
//! in the same transaction, each by its owner and with all that belongs to it.

use client::postgres::SqlArgument;
use model::error::Result;
use serde::Deserialize;

use super::catalog::{CatalogTable, HeldColumn};
use super::database::MirrorDatabase;
use crate::target_watermark::parse_stored;

/// Each view comes after those that it reads.
const DESCRIBE: &str = "
    WITH RECURSIVE found (oid, number, depth) AS (
        SELECT $1::oid, $2::integer, 0
        UNION
        SELECT r.ev_class, NULL, f.depth + 1
        FROM found f JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, f.oid) AND d.refobjsubid = coalesce(f.number, d.refobjsubid)
        JOIN pg_rewrite r ON (r.tableoid, r.oid) = (d.classid, d.objid)
        WHERE r.rulename = '_RETURN' AND r.ev_class <> f.oid AND f.depth < 100)
    SELECT json_build_object(
        'name', v.name, 'owner', pg_get_userbyid(c.relowner),
        'creation', format('CREATE VIEW %s %s AS %s', v.name, 'WITH (' || array_to_string(c.reloptions, ', ') || ')', pg_get_viewdef(c.oid)),
        'additions', ARRAY (
            SELECT format('GRANT %s %s ON %s TO %s %s', g.privilege_type, '(' || quote_ident(s.attname) || ')', v.name,
                          CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END, CASE WHEN g.is_grantable THEN 'WITH GRANT OPTION' END)
            FROM (SELECT NULL::name, c.relacl UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid) s (attname, acl),
                 aclexplode(s.acl) g
            UNION ALL
            SELECT format('COMMENT ON %s IS %L', coalesce('COLUMN ' || v.name || '.' || quote_ident(attname), 'VIEW ' || v.name), description)
            FROM pg_description LEFT JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid) WHERE (classoid, objoid) = (c.tableoid, c.oid)
            UNION ALL
            SELECT format('ALTER VIEW %s ALTER %I SET DEFAULT %s', v.name, attname, pg_get_expr(adbin, adrelid))
            FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = c.oid
            UNION ALL
            SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid
            UNION ALL
            SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN'))::text
    FROM (SELECT oid, max(depth) AS depth FROM found GROUP BY oid) f JOIN pg_class c USING (oid),
    LATERAL (SELECT format('%s.%I', c.relnamespace::regnamespace, c.relname)) v (name)
    WHERE c.relkind = 'v' ORDER BY f.depth, f.oid";

/// The owner's default privileges may give a new view to roles that did not have the old one.
const REVOCATIONS: &str = "
    SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', $1, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_class, aclexplode(relacl) WHERE format('%s.%I', relnamespace::regnamespace, relname) = $1 AND relkind = 'v' AND grantee <> relowner";

#[derive(Deserialize)]
pub struct DroppedView {
    /// The name is quoted, and has its schema.
    name: String,
    owner: String,
    creation: String,
    additions: Vec<String>,
}

/// Readers lock a view before what it reads. The views are dropped in that same order, and before the table is locked,
/// so that the sink never waits for a reader who waits for it.
pub fn drop_views(
    database: &mut dyn MirrorDatabase,
    held: &CatalogTable,
    column: &HeldColumn,
) -> Result<Vec<DroppedView>> {
    let described = database.query(DESCRIBE, &[SqlArgument::text(held.oid), SqlArgument::text(column.number)])?;
    let views = described.into_column().iter().map(|json| parse_stored(json)).collect::<Result<Vec<DroppedView>>>()?;
    for view in views.iter().rev() {
        database.script_as(Some(&view.owner), &format!("DROP VIEW {}", view.name))?;
    }
    Ok(views)
}

pub fn restore_views(database: &mut dyn MirrorDatabase, views: &[DroppedView]) -> Result<()> {
    for view in views {
        database.script_as(Some(&view.owner), &view.creation)?;
        let revocations = database.query(REVOCATIONS, &[SqlArgument::text(&view.name)])?.into_column();
        for statement in revocations.iter().chain(&view.additions) {
            database.script_as(Some(&view.owner), statement)?;
        }
    }
    Ok(())
}
