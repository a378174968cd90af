//! Statements on users' tables: with a user's rights, on many rows at once, and with their errors caught.

use std::panic::AssertUnwindSafe;

use model::error::{Error, ErrorCode};
use pgrx::PgTryBuilder;
use pgrx::pg_sys::panic::{CaughtError, ErrorReportWithLevel};
use pgrx::pg_sys::{self, Datum, Oid};

use super::datum::Cell;
use super::{c_string, in_scratch_memory, pg_string, process, rust_string};

/// An error that Postgres raised. It may hold the values of a row.
pub struct Raised {
    pub sqlstate: String,
    pub message: String,
    pub detail: String,
}

impl From<&ErrorReportWithLevel> for Raised {
    fn from(report: &ErrorReportWithLevel) -> Self {
        let code = report.sql_error_code() as u32;
        Self {
            sqlstate: (0..5).map(|place| char::from(b'0' + (code >> (6 * place) & 0x3F) as u8)).collect(),
            message: report.message().to_owned(),
            detail: report.detail().unwrap_or_default().to_owned(),
        }
    }
}

impl From<Raised> for Error {
    fn from(raised: Raised) -> Self {
        // A deadlock, a lack of resources, a cancel, or a lock that was not granted in time.
        let passes = ["40", "53", "57", "55P03"].iter().any(|class| raised.sqlstate.starts_with(class));
        let class = if passes { ErrorCode::Unreachable } else { ErrorCode::Query };
        let detail = format!("Postgres error {}: {}. {}", raised.sqlstate, raised.message, raised.detail);
        let hint = if passes { "It is tried again." } else { "Mend the table, or the rights of the sink's creator." };
        Self::new(class, "Postgres refused a statement", detail.trim_end(), hint)
    }
}

/// Nothing is logged. After an error, the caller must abort the transaction before it does anything else.
pub fn catching<T>(work: impl FnOnce() -> T) -> Result<T, Raised> {
    let caught = |error: CaughtError| {
        let (CaughtError::PostgresError(report)
        | CaughtError::ErrorReport(report)
        | CaughtError::RustPanic { ereport: report, .. }) = &error;
        Err(Raised::from(report))
    };
    PgTryBuilder::new(AssertUnwindSafe(|| Ok(work()))).catch_others(caught).execute()
}

/// An error takes back only what `work` did.
pub fn in_subtransaction<T>(work: impl FnOnce() -> T) -> Result<T, Raised> {
    // SAFETY: the subtransaction is ended on both paths, and the caller's memory and resources are put back.
    unsafe {
        let (memory, resources) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        let result = catching(work);
        if result.is_ok() {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, resources);
        result
    }
}

/// A type and its modifier, by their name in SQL.
pub fn type_named(name: &str) -> (Oid, i32) {
    let (mut kind, mut typmod) = (Oid::INVALID, -1);
    // SAFETY: a valid C string. An unknown name raises an error.
    unsafe {
        #[cfg(feature = "pg15")]
        pg_sys::parseTypeString(c_string(name).as_ptr(), &mut kind, &mut typmod, false);
        #[cfg(not(feature = "pg15"))]
        pg_sys::parseTypeString(c_string(name).as_ptr(), &mut kind, &mut typmod, std::ptr::null_mut());
    }
    (kind, typmod)
}

/// Rows that statements see as the table `batch`, with the columns `c0`, `c1` and so on.
pub struct Batch {
    role: Oid,
    shape: pg_sys::TupleDesc,
    rows: *mut pg_sys::Tuplestorestate,
    values: Vec<Datum>,
    nulls: Vec<bool>,
}

pub struct Done {
    pub rows: u64,
    /// The first column of the first row, as text.
    pub value: Option<String>,
}

impl Batch {
    /// All that `work` has Postgres allocate is freed afterwards.
    pub fn with<T>(role: Oid, types: &[(Oid, i32)], work: impl FnOnce(&mut Self) -> T) -> T {
        // SAFETY: each column of the descriptor is initialised. After an error, the abort frees the store.
        in_scratch_memory(|| unsafe {
            let shape = pg_sys::CreateTemplateTupleDesc(types.len() as i32);
            for (index, &(kind, typmod)) in types.iter().enumerate() {
                pg_sys::TupleDescInitEntry(shape, index as i16 + 1, pg_string(&format!("c{index}")), kind, typmod, 0);
            }
            // The caller bounds the rows, so they need not spill.
            let rows = pg_sys::tuplestore_begin_heap(false, false, 1 << 20);
            let (values, nulls) = (vec![Datum::null(); types.len()], vec![true; types.len()]);
            let result = work(&mut Self { role, shape, rows, values, nulls });
            pg_sys::tuplestore_end(rows);
            result
        })
    }

    /// The cell must be of the column's type.
    pub fn set(&mut self, column: usize, cell: &Cell<'_>) {
        let datum = cell.datum();
        (self.values[column], self.nulls[column]) = (datum.unwrap_or(Datum::null()), datum.is_none());
    }

    /// Adds the row whose cells were set.
    pub fn push(&mut self) {
        // SAFETY: there is a value for each column, and the store copies them.
        unsafe {
            pg_sys::tuplestore_putvalues(self.rows, self.shape, self.values.as_mut_ptr(), self.nulls.as_mut_ptr());
        }
    }

    pub fn run(&mut self, sql: &str) -> Done {
        let mut done = Done { rows: 0, value: None };
        // SAFETY: the relation outlives the connection in which it is registered. The result is copied before that ends.
        process::as_role(self.role, || unsafe {
            let mut relation = pg_sys::EphemeralNamedRelationData { reldata: self.rows.cast(), ..Default::default() };
            (relation.md.name, relation.md.tupdesc) = (c"batch".as_ptr().cast_mut(), self.shape);
            relation.md.enrtuples = pg_sys::tuplestore_tuple_count(self.rows) as f64;
            pg_sys::SPI_connect();
            pg_sys::SPI_register_relation(&mut relation);
            let status = pg_sys::SPI_execute(c_string(sql).as_ptr(), false, 0);
            assert!(status > 0, "SPI refused a statement with code {status}");
            let first = pg_sys::SPI_tuptable.as_ref().filter(|rows| rows.numvals > 0);
            let value =
                first.map(|rows| pg_sys::SPI_getvalue(*rows.vals, rows.tupdesc, 1)).filter(|text| !text.is_null());
            done = Done { rows: pg_sys::SPI_processed, value: value.map(|text| rust_string(text)) };
            pg_sys::SPI_finish();
        });
        done
    }
}
