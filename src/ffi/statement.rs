//! Statements on users' tables: with a user's rights, on many rows at once, and with their errors caught.

use std::panic::AssertUnwindSafe;

use model::error::{Error, ErrorCode};
use pgrx::PgTryBuilder;
use pgrx::pg_sys::panic::ErrorReportWithLevel;
use pgrx::pg_sys::{self, Datum, Oid};

use super::datum::Cell;
use super::{c_string, in_scratch_memory, pg_string, process, rust_string};

/// An error that Postgres raised. It may hold the values of a row.
pub struct PostgresError {
    pub sqlstate: String,
    pub message: String,
    pub detail: String,
}

impl From<&ErrorReportWithLevel> for PostgresError {
    fn from(report: &ErrorReportWithLevel) -> Self {
        Self {
            sqlstate: unpack_sqlstate(report.sql_error_code() as u32),
            message: report.message().to_owned(),
            detail: report.detail().unwrap_or_default().to_owned(),
        }
    }
}

/// Postgres packs the five characters of a SQLSTATE into six bits each, the first lowest.
fn unpack_sqlstate(code: u32) -> String {
    let character = |place: u32| char::from(b'0' + ((code >> (6 * place)) & 0x3F) as u8);
    (0..5).map(character).collect()
}

/// Trying again may cure an error whose SQLSTATE starts with one of these: a deadlock, a lack of resources, a cancel, or
/// a lock that was not granted in time.
const TRANSIENT_SQLSTATES: [&str; 4] = ["40", "53", "57", "55P03"];

impl From<PostgresError> for Error {
    fn from(raised: PostgresError) -> Self {
        let message = "Postgres refused a statement";
        let detail = format!("Postgres error {}: {}. {}", raised.sqlstate, raised.message, raised.detail);
        if TRANSIENT_SQLSTATES.iter().any(|prefix| raised.sqlstate.starts_with(prefix)) {
            Self::new(ErrorCode::Unreachable, message, detail.trim_end(), "It is tried again.")
        } else {
            let hint = "Mend the table, or the rights of the sink's creator.";
            Self::new(ErrorCode::Query, message, detail.trim_end(), hint)
        }
    }
}

/// Runs `work`, and returns any error that it raises without logging it. After an error, the caller must abort the
/// transaction before it does anything else.
pub fn catching<T>(work: impl FnOnce() -> T) -> Result<T, PostgresError> {
    PgTryBuilder::new(AssertUnwindSafe(|| Ok(work())))
        .catch_others(|error| Err(PostgresError::from(process::report_of(&error))))
        .execute()
}

/// Runs `work` in a subtransaction, so that an error takes back only what `work` did.
pub fn in_subtransaction<T>(work: impl FnOnce() -> T) -> Result<T, PostgresError> {
    // SAFETY: the subtransaction is ended on both paths, and the caller's memory and resources are put back.
    unsafe {
        let memory = pg_sys::CurrentMemoryContext;
        let resources = pg_sys::CurrentResourceOwner;
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        let result = catching(work);
        if result.is_ok() {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        pg_sys::CurrentMemoryContext = memory;
        pg_sys::CurrentResourceOwner = resources;
        result
    }
}

/// Looks up a type and its modifier by their name in SQL.
pub fn type_named(name: &str) -> (Oid, i32) {
    let mut kind = Oid::INVALID;
    let mut typmod = -1;
    // SAFETY: the name is a valid C string. An unknown name raises an error.
    unsafe {
        #[cfg(feature = "pg15")]
        pg_sys::parseTypeString(c_string(name).as_ptr(), &mut kind, &mut typmod, false);
        #[cfg(not(feature = "pg15"))]
        pg_sys::parseTypeString(c_string(name).as_ptr(), &mut kind, &mut typmod, std::ptr::null_mut());
    }
    (kind, typmod)
}

/// Rows that statements see as the table `batch`, with the columns `c0`, `c1` and so on.
pub struct RowBatch {
    /// The statements run with this role's rights.
    role: Oid,
    descriptor: pg_sys::TupleDesc,
    rows: *mut pg_sys::Tuplestorestate,
    /// These two hold the row that is being set.
    values: Vec<Datum>,
    nulls: Vec<bool>,
}

/// What a statement did.
pub struct StatementResult {
    /// The statement changed or returned this many rows.
    pub rows: u64,
    /// This is the first column of the first row, as text.
    pub value: Option<String>,
}

impl RowBatch {
    /// Lends `work` an empty batch, whose columns have these types and modifiers. All that `work` has Postgres allocate
    /// is freed afterwards.
    pub fn with<T>(role: Oid, types: &[(Oid, i32)], work: impl FnOnce(&mut Self) -> T) -> T {
        // The caller bounds the rows, so the limit is so high that they need not spill.
        const SPILL_KILOBYTES: i32 = 1 << 20;
        // SAFETY: each column of the descriptor is initialised. After an error, the abort frees the store.
        in_scratch_memory(|| unsafe {
            let descriptor = pg_sys::CreateTemplateTupleDesc(types.len() as i32);
            for (index, &(kind, typmod)) in types.iter().enumerate() {
                let name = pg_string(&format!("c{index}"));
                pg_sys::TupleDescInitEntry(descriptor, index as i16 + 1, name, kind, typmod, 0);
            }
            let rows = pg_sys::tuplestore_begin_heap(false, false, SPILL_KILOBYTES);
            let values = vec![Datum::null(); types.len()];
            let nulls = vec![true; types.len()];
            let result = work(&mut Self { role, descriptor, rows, values, nulls });
            pg_sys::tuplestore_end(rows);
            result
        })
    }

    /// Sets one value of the next row. The cell must be of the column's type.
    pub fn set(&mut self, column: usize, cell: &Cell<'_>) {
        let datum = cell.datum();
        self.values[column] = datum.unwrap_or(Datum::null());
        self.nulls[column] = datum.is_none();
    }

    /// Adds the row whose cells were set.
    pub fn push(&mut self) {
        // SAFETY: there is a value for each column, and the store copies them.
        unsafe {
            pg_sys::tuplestore_putvalues(self.rows, self.descriptor, self.values.as_mut_ptr(), self.nulls.as_mut_ptr());
        }
    }

    /// Runs a statement, which may read the table `batch`.
    pub fn run(&mut self, sql: &str) -> StatementResult {
        let mut done = StatementResult { rows: 0, value: None };
        // SAFETY: the relation outlives the connection in which it is registered. The result is copied before that ends.
        process::as_role(self.role, || unsafe {
            let mut relation = pg_sys::EphemeralNamedRelationData { reldata: self.rows.cast(), ..Default::default() };
            relation.md.name = c"batch".as_ptr().cast_mut();
            relation.md.tupdesc = self.descriptor;
            relation.md.enrtuples = pg_sys::tuplestore_tuple_count(self.rows) as f64;
            pg_sys::SPI_connect();
            pg_sys::SPI_register_relation(&mut relation);
            let status = pg_sys::SPI_execute(c_string(sql).as_ptr(), false, 0);
            assert!(status > 0, "SPI refused a statement with code {status}");
            if let Some(rows) = pg_sys::SPI_tuptable.as_ref()
                && rows.numvals > 0
            {
                let text = pg_sys::SPI_getvalue(*rows.vals, rows.tupdesc, 1);
                if !text.is_null() {
                    done.value = Some(rust_string(text));
                }
            }
            done.rows = pg_sys::SPI_processed;
            pg_sys::SPI_finish();
        });
        done
    }
}
