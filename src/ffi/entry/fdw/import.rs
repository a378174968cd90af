//! The callback for `IMPORT FOREIGN SCHEMA`.

use pgrx::pg_guard;
use pgrx::pg_sys::{self, ImportForeignSchemaStmt, ImportForeignSchemaType, List, Oid};

use crate::fault::Reportable;
use crate::fdw::import::{self, Choice};
use crate::ffi::catalog::pairs;
use crate::ffi::{lists, pg_string, rust_string};

/// Returns the `CREATE FOREIGN TABLE` statements that Postgres is to run.
#[pg_guard]
pub unsafe extern "C-unwind" fn import_schema(statement: *mut ImportForeignSchemaStmt, _server: Oid) -> *mut List {
    // SAFETY: Postgres passes a parsed statement, whose lists hold what their names say.
    unsafe {
        let statement = &*statement;
        let tables = lists::pointers::<pg_sys::RangeVar>(statement.table_list);
        let names = tables.into_iter().map(|table| rust_string((*table).relname)).collect();
        let choice = match statement.list_type {
            ImportForeignSchemaType::FDW_IMPORT_SCHEMA_LIMIT_TO => Choice::Only(names),
            ImportForeignSchemaType::FDW_IMPORT_SCHEMA_EXCEPT => Choice::Except(names),
            _ => Choice::All,
        };
        let server = rust_string(statement.server_name);
        let database = rust_string(statement.remote_schema);
        let options = pairs(statement.options);
        let statements =
            import::statements(&server, &database, &choice, &options).unwrap_or_else(|error| error.raise());
        lists::of_pointers(statements.iter().map(|sql| pg_string(sql)))
    }
}
