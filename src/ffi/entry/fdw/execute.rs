//! Runs, explains and samples a scan.

use std::cell::RefCell;
use std::ptr;
use std::rc::{Rc, Weak};

use model::change::Seq;
use pgrx::pg_sys::{self, Datum, ForeignScanState, Oid};
use pgrx::{PgMemoryContexts, pg_guard};

use super::{describe, or_raise};
use crate::fdw::binding::ForeignTable;
use crate::fdw::pushdown::{Operand, Relation};
use crate::fdw::scan::{Moments, Restriction, TableScan};
use crate::ffi::datum::{content_of, time_of};
use crate::ffi::process::check_interrupts;
use crate::ffi::{c_string, cells, in_scratch_memory, items, rust_string};
use crate::storage::SourceId;

type Known = RefCell<Vec<(SourceId, String, Seq)>>;

thread_local! {
    /// For each statement that is running, by its executor state.
    static MOMENTS: RefCell<Vec<(*mut pg_sys::EState, Weak<Known>)>> = const { RefCell::new(Vec::new()) };
}

struct Pushed {
    attribute: usize,
    relation: Relation,
    collation: Oid,
    is_array: bool,
    operand: *mut pg_sys::ExprState,
}

struct State {
    table: Oid,
    moment: String,
    moments: Moments,
    needed: Vec<i32>,
    pushed: Vec<Pushed>,
    /// Opened at the first row, so that a scan that never runs refuses nothing.
    scan: Option<TableScan>,
    /// The attributes that narrowed this pass. `None` before it begins.
    narrowed: Option<Vec<usize>>,
}

unsafe fn state<'a>(node: *mut ForeignScanState) -> &'a mut State {
    unsafe { &mut *(*node).fdw_state.cast() }
}

fn moments_of(statement: *mut pg_sys::EState) -> Moments {
    MOMENTS.with_borrow_mut(|running| {
        running.retain(|(_, moments)| moments.strong_count() > 0);
        running.iter().find(|(known, _)| *known == statement).and_then(|(_, moments)| moments.upgrade()).unwrap_or_else(
            || {
                let moments = Moments::default();
                running.push((statement, Rc::downgrade(&moments)));
                moments
            },
        )
    })
}

#[pg_guard]
pub unsafe extern "C-unwind" fn begin(node: *mut ForeignScanState, _flags: i32) {
    // SAFETY: the plan is one that `plan` made. The state is dropped with the statement's memory.
    unsafe {
        let (scan, plan) = (&mut (*node).ss, &*(*node).ss.ps.plan.cast::<pg_sys::ForeignScan>());
        let integers = |list| Vec::from_iter(cells(list).iter().map(|cell| cell.int_value));
        let [needed, facts] = [0, 1].map(|part| integers(items(plan.fdw_private)[part]));
        let operands = items(pg_sys::ExecInitExprList(plan.fdw_exprs, &mut scan.ps));
        let pushed =
            facts.as_chunks().0.iter().zip(operands).map(|(&[attribute, relation, collation, is_array], operand)| {
                let relation = [Relation::AtMost, Relation::AtLeast]
                    .into_iter()
                    .find(|known| *known as i32 == relation)
                    .unwrap_or(Relation::Equal);
                Pushed {
                    attribute: attribute as usize,
                    relation,
                    collation: Oid::from(collation as u32),
                    is_array: is_array != 0,
                    operand,
                }
            });
        let table = (*scan.ss_currentRelation).rd_id;
        let (moment, moments) = (describe(table).moment(), moments_of(scan.ps.state));
        let state = State { table, moment, moments, needed, pushed: pushed.collect(), scan: None, narrowed: None };
        (*node).fdw_state = PgMemoryContexts::For((*scan.ps.state).es_query_cxt).leak_and_drop_on_delete(state).cast();
    }
}

/// Only `C` and `POSIX` promise it.
fn orders_by_bytes(collation: Oid) -> bool {
    if collation != pg_sys::DEFAULT_COLLATION_OID {
        // SAFETY: the collation exists, as an expression has it.
        return matches!(
            unsafe { rust_string(pg_sys::get_collation_name(collation)) }.as_str(),
            "C" | "POSIX" | "ucs_basic"
        );
    }
    // SAFETY: the row is that of this session's database, and is released after its last use.
    unsafe {
        let cache = pg_sys::SysCacheIdentifier::DATABASEOID as i32;
        let (row, mut null) = (pg_sys::SearchSysCache1(cache, pg_sys::MyDatabaseId.into()), false);
        let by_libc = (*pg_sys::GETSTRUCT(row).cast::<pg_sys::FormData_pg_database>()).datlocprovider as u8 == b'c';
        let locale = pg_sys::SysCacheGetAttr(cache, row, pg_sys::Anum_pg_database_datcollate as i16, &mut null);
        let ordered = by_libc && !null && matches!(&*content_of(locale), b"C" | b"POSIX");
        pg_sys::ReleaseSysCache(row);
        ordered
    }
}

unsafe fn operand(datum: Datum, kind: Oid, collation: Oid) -> Operand {
    unsafe {
        let printed = || {
            let (mut function, mut varying) = (Oid::INVALID, false);
            pg_sys::getTypeOutputInfo(kind, &mut function, &mut varying);
            rust_string(pg_sys::OidOutputFunctionCall(function, datum))
        };
        match kind {
            pg_sys::INT2OID => Operand::Integer((datum.value() as i16).into()),
            pg_sys::INT4OID => Operand::Integer((datum.value() as i32).into()),
            pg_sys::INT8OID => Operand::Integer(datum.value() as i64),
            pg_sys::NUMERICOID => Operand::Decimal(printed()),
            pg_sys::TEXTOID | pg_sys::VARCHAROID if pg_sys::get_collation_isdeterministic(collation) => {
                Operand::Text(String::from_utf8_lossy(&content_of(datum)).into_owned(), orders_by_bytes(collation))
            }
            pg_sys::BYTEAOID => Operand::Bytes(content_of(datum).into_owned()),
            pg_sys::UUIDOID => Operand::Uuid(printed()),
            pg_sys::DATEOID => Operand::Date(datum.value() as i32),
            pg_sys::TIMESTAMPOID => Operand::Timestamp(time_of(datum)),
            pg_sys::TIMESTAMPTZOID => Operand::Instant(time_of(datum)),
            _ => Operand::Other,
        }
    }
}

unsafe fn evaluate(pushed: &Pushed, context: *mut pg_sys::ExprContext) -> Restriction {
    unsafe {
        let mut null = false;
        let datum = pg_sys::ExecEvalExpr(pushed.operand, context, &mut null);
        let mut kind = pg_sys::exprType((*pushed.operand).expr.cast());
        let mut datums = Vec::from_iter((!null).then_some(datum));
        if pushed.is_array && !null {
            let array = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            let (mut length, mut by_value, mut align, mut count) = (0, false, 0, 0);
            let (mut values, mut nulls) = (ptr::null_mut(), ptr::null_mut());
            kind = (*array).elemtype;
            pg_sys::get_typlenbyvalalign(kind, &mut length, &mut by_value, &mut align);
            pg_sys::deconstruct_array(array, kind, length.into(), by_value, align, &mut values, &mut nulls, &mut count);
            datums = (0..count as usize).filter(|&at| !*nulls.add(at)).map(|at| *values.add(at)).collect();
        }
        (
            pushed.attribute,
            pushed.relation,
            datums.into_iter().map(|datum| operand(datum, kind, pushed.collation)).collect(),
        )
    }
}

/// Fills arrays of the table's width with the next row.
unsafe fn next_row(scan: &mut TableScan, values: *mut Datum, nulls: *mut bool) -> bool {
    let (values, nulls) = unsafe {
        (std::slice::from_raw_parts_mut(values, scan.width()), std::slice::from_raw_parts_mut(nulls, scan.width()))
    };
    nulls.fill(true);
    or_raise(scan.next(|attribute, cell| {
        cell.datum().into_iter().for_each(|datum| (values[attribute], nulls[attribute]) = (datum, false))
    }))
}

#[pg_guard]
pub unsafe extern "C-unwind" fn iterate(node: *mut ForeignScanState) -> *mut pg_sys::TupleTableSlot {
    // SAFETY: the slot has the table's width, and the current memory context lasts until the next row.
    unsafe {
        let (state, slot) = (state(node), (*node).ss.ss_ScanTupleSlot);
        let scan = state.scan.get_or_insert_with(|| {
            let needed = |attribute| state.needed.contains(&(attribute as i32));
            or_raise(describe(state.table).open(&state.moment, &state.moments, needed))
        });
        if state.narrowed.is_none() {
            state.narrowed =
                Some(scan.restrict(
                    state.pushed.iter().map(|pushed| evaluate(pushed, (*node).ss.ps.ps_ExprContext)).collect(),
                ));
        }
        pg_sys::ExecClearTuple(slot);
        if next_row(scan, (*slot).tts_values, (*slot).tts_isnull) { pg_sys::ExecStoreVirtualTuple(slot) } else { slot }
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn rescan(node: *mut ForeignScanState) {
    // SAFETY: `begin` set the state.
    unsafe { state(node).narrowed = None };
}

#[pg_guard]
pub unsafe extern "C-unwind" fn end(_node: *mut ForeignScanState) {}

#[pg_guard]
pub unsafe extern "C-unwind" fn explain(node: *mut ForeignScanState, output: *mut pg_sys::ExplainState) {
    // SAFETY: `begin` set the state, and Postgres copies the strings.
    unsafe {
        let state = state(node);
        let (foreign, show) = (describe(state.table), |label, text: &str| {
            pg_sys::ExplainPropertyText(label, c_string(text).as_ptr(), output)
        });
        let resolved = state.scan.as_ref().map_or(String::new(), |scan| format!(" (seq {})", scan.moment()));
        show(c"Moment".as_ptr(), &format!("{}{resolved}", state.moment));
        let used = state
            .pushed
            .iter()
            .filter(|pushed| state.narrowed.as_ref().is_none_or(|narrowed| narrowed.contains(&pushed.attribute)));
        let keys: Vec<_> = used.filter_map(|pushed| describe_key(&foreign, pushed)).collect();
        if !keys.is_empty() {
            show(c"Pushed Keys".as_ptr(), &keys.join(", "));
        }
    }
}

fn describe_key(foreign: &ForeignTable, pushed: &Pushed) -> Option<String> {
    let relation = match pushed.relation {
        Relation::Equal if pushed.is_array => "in a list",
        Relation::Equal => "equal",
        Relation::AtLeast => "lower bound",
        Relation::AtMost => "upper bound",
    };
    Some(format!("{} ({relation})", foreign.columns.get(pushed.attribute)?.as_ref()?.name))
}

#[pg_guard]
pub unsafe extern "C-unwind" fn analyze(
    _table: pg_sys::Relation,
    sampler: *mut pg_sys::AcquireSampleRowsFunc,
    pages: *mut pg_sys::BlockNumber,
) -> bool {
    // SAFETY: both are the caller's variables.
    unsafe { (*sampler, *pages) = (Some(sample as _), 1) };
    true
}

/// Keeps a fair sample of the rows, in one pass.
#[pg_guard]
unsafe extern "C-unwind" fn sample(
    table: pg_sys::Relation,
    _level: i32,
    rows: *mut pg_sys::HeapTuple,
    wanted: i32,
    total: *mut f64,
    dead: *mut f64,
) -> i32 {
    // SAFETY: `rows` has room for `wanted`. Each kept row is made in the caller's memory context.
    unsafe {
        let foreign = describe((*table).rd_id);
        let moment = foreign.moment();
        let mut scan = or_raise(foreign.open(&moment, &Moments::default(), |_| true));
        let (mut values, mut nulls) = (vec![Datum::null(); scan.width()], vec![true; scan.width()]);
        let (rows, kept_in, mut seen) =
            (std::slice::from_raw_parts_mut(rows, wanted as usize), pg_sys::CurrentMemoryContext, 0);
        let mut next = || {
            let found = next_row(&mut scan, values.as_mut_ptr(), nulls.as_mut_ptr());
            let place = if seen < rows.len() { seen } else { fastrand::usize(..=seen) };
            if let Some(row) = rows.get_mut(place).filter(|_| found) {
                if place != seen {
                    pg_sys::heap_freetuple(*row);
                }
                let scratch = pg_sys::MemoryContextSwitchTo(kept_in);
                *row = pg_sys::heap_form_tuple((*table).rd_att, values.as_mut_ptr(), nulls.as_mut_ptr());
                pg_sys::MemoryContextSwitchTo(scratch);
            }
            seen += usize::from(found);
            found
        };
        while in_scratch_memory(|| (0..1000).all(|_| next())) {
            check_interrupts();
        }
        (*total, *dead) = (seen as f64, 0.0);
        seen.min(rows.len()) as i32
    }
}
