//! The callbacks of the foreign data wrapper. There are none for writing, so Postgres refuses it.

mod execute;
mod plan;

use std::ptr;

use model::error::{Error, ErrorCode, Result};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, Oid};

use crate::fault::Reportable;
use crate::fdw::binding::{ForeignColumn, ForeignTable};
use crate::fdw::import::{self, Choice};
use crate::ffi::catalog::pairs;
use crate::ffi::datum::{Cell, Made};
use crate::ffi::{items, pg_string, rust_string};

fn or_raise<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|fault| fault.raise())
}

pub fn routine() -> Cell<'static> {
    // SAFETY: the node is zeroed, which leaves the other callbacks unset.
    let routine = unsafe { &mut *pg_sys::palloc0(size_of::<pg_sys::FdwRoutine>()).cast::<pg_sys::FdwRoutine>() };
    routine.type_ = pg_sys::NodeTag::T_FdwRoutine;
    routine.GetForeignRelSize = Some(plan::size);
    routine.GetForeignPaths = Some(plan::paths);
    routine.GetForeignPlan = Some(plan::plan);
    routine.BeginForeignScan = Some(execute::begin);
    routine.IterateForeignScan = Some(execute::iterate);
    routine.ReScanForeignScan = Some(execute::rescan);
    routine.EndForeignScan = Some(execute::end);
    routine.ExplainForeignScan = Some(execute::explain);
    routine.AnalyzeForeignTable = Some(execute::analyze);
    routine.ImportForeignSchema = Some(import);
    Cell::Made(Made(Datum::from(ptr::from_mut(routine))))
}

fn describe(table: Oid) -> ForeignTable {
    // SAFETY: each call raises an error where it would return null.
    unsafe {
        let foreign = &*pg_sys::GetForeignTable(table);
        let relation = pg_sys::table_open(table, pg_sys::AccessShareLock as i32);
        let shape = pgrx::PgTupleDesc::from_pg_unchecked((*relation).rd_att);
        let column = |attribute: &pg_sys::FormData_pg_attribute| {
            let (name, mut typmod) = (attribute.name().to_owned(), attribute.atttypmod);
            let remote = pairs(pg_sys::GetForeignColumnOptions(table, attribute.attnum))
                .pop()
                .map_or_else(|| name.clone(), |(_, name)| name);
            ForeignColumn { name, remote, kind: pg_sys::getBaseTypeAndTypmod(attribute.atttypid, &mut typmod), typmod }
        };
        let columns = shape.iter().map(|attribute| (!attribute.attisdropped).then(|| column(attribute))).collect();
        let name = rust_string((*(*relation).rd_rel).relname.data.as_ptr());
        let owner = (*(*relation).rd_rel).relowner;
        pg_sys::table_close(relation, pg_sys::NoLock as i32);
        let server = rust_string((*pg_sys::GetForeignServer(foreign.serverid)).servername);
        ForeignTable { server, name, owner, options: pairs(foreign.options), columns }
    }
}

/// The foreign table of this wrapper whose row type it is, if the caller may read it.
pub fn readable_table(row_type: Oid) -> Result<ForeignTable> {
    // SAFETY: each call takes any OID, or one that the call before it vouches for.
    unsafe {
        let table = pg_sys::typeidTypeRelid(row_type);
        let is_ours = table != Oid::INVALID
            && pg_sys::get_rel_relkind(table) as u8 == pg_sys::RELKIND_FOREIGN_TABLE
            && (*pg_sys::GetForeignServer((*pg_sys::GetForeignTable(table)).serverid)).fdwid
                == pg_sys::get_foreign_data_wrapper_oid(c"mysql_cdc".as_ptr(), false);
        if !is_ours {
            let hint = "Write as_of(NULL::foreign_table, moment), or as_of('db.table', moment).";
            return Err(Error::new(
                ErrorCode::BadArgument,
                "as_of needs a foreign table of mysql_cdc",
                "The first argument has another type.",
                hint,
            ));
        }
        let foreign = describe(table);
        if pg_sys::pg_class_aclcheck(table, pg_sys::GetUserId(), pg_sys::ACL_SELECT as _)
            != pg_sys::AclResult::ACLCHECK_OK
        {
            let message = format!("permission denied for foreign table {}", foreign.name);
            return Err(Error::new(
                ErrorCode::Forbidden,
                message,
                "as_of reads all its columns.",
                "Ask for SELECT on it.",
            ));
        }
        Ok(foreign)
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn import(statement: *mut pg_sys::ImportForeignSchemaStmt, _server: Oid) -> *mut pg_sys::List {
    use pg_sys::ImportForeignSchemaType::*;
    // SAFETY: Postgres passes a parsed statement, whose lists hold what their names say.
    unsafe {
        let statement = &*statement;
        let names = items::<pg_sys::RangeVar>(statement.table_list)
            .into_iter()
            .map(|table| rust_string((*table).relname))
            .collect();
        let choice = match statement.list_type {
            FDW_IMPORT_SCHEMA_LIMIT_TO => Choice::Only(names),
            FDW_IMPORT_SCHEMA_EXCEPT => Choice::Except(names),
            _ => Choice::All,
        };
        let (server, database) = (rust_string(statement.server_name), rust_string(statement.remote_schema));
        let statements = or_raise(import::statements(&server, &database, &choice, &pairs(statement.options)));
        statements.iter().fold(ptr::null_mut(), |list, sql| pg_sys::lappend(list, pg_string(sql).cast()))
    }
}
