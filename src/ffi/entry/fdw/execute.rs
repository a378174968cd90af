//! The callbacks that run and explain a scan.

use std::cell::RefCell;
use std::ffi::CStr;
use std::rc::{Rc, Weak};
use std::slice;

use engine::history::Direction;
use engine::history::SourceId;
use engine::query::views::Relation;
use model::change::Seq;
use pgrx::pg_sys::{self, Datum, ForeignScanState};
use pgrx::{PgMemoryContexts, pg_guard};

use super::operand;
use super::plan_data::{KeyComparison, PlanData};
use super::sort::SortedRows;
use super::table::describe;
use crate::fault::Reportable;
use crate::fdw::access::{Restriction, RowScan, ScanOrder};
use crate::fdw::binding::ForeignTable;
use crate::fdw::dispatch::ScanRequest;
use crate::fdw::scan::Moments;
use crate::ffi::{c_string, lists};

/// The moments that the scans of one statement share. They last as long as one of those scans does.
struct StatementMoments {
    statement: *mut pg_sys::EState,
    moments: Weak<RefCell<Vec<(SourceId, String, Seq)>>>,
}

thread_local! {
    static RUNNING_STATEMENTS: RefCell<Vec<StatementMoments>> = const { RefCell::new(Vec::new()) };
}

/// Returns the moments of the statement that has this executor state.
fn moments_of(statement: *mut pg_sys::EState) -> Moments {
    RUNNING_STATEMENTS.with_borrow_mut(|running| {
        running.retain(|entry| entry.moments.strong_count() > 0);
        if let Some(entry) = running.iter().find(|entry| entry.statement == statement)
            && let Some(moments) = entry.moments.upgrade()
        {
            return moments;
        }
        let moments = Moments::default();
        running.push(StatementMoments { statement, moments: Rc::downgrade(&moments) });
        moments
    })
}

/// A condition that the scan can use, whose operand is evaluated anew for each pass.
struct PushedCondition {
    comparison: KeyComparison,
    operand: *mut pg_sys::ExprState,
}

impl PushedCondition {
    /// # Safety
    /// `context` is that of the scan for which the operand was prepared.
    unsafe fn evaluate(&self, context: *mut pg_sys::ExprContext) -> Restriction {
        // SAFETY: the datum has its expression's type, and the planner found the comparison.
        let operands = unsafe {
            let mut is_null = false;
            let datum = pg_sys::ExecEvalExpr(self.operand, context, &mut is_null);
            let kind = pg_sys::exprType((*self.operand).expr.cast());
            operand::of_comparison(self.comparison, (!is_null).then_some(datum), kind)
        };
        (self.comparison.attribute, self.comparison.relation, operands)
    }
}

/// The state of one scan in a running plan.
struct ScanExecution {
    foreign: Rc<ForeignTable>,
    request: ScanRequest,
    conditions: Vec<PushedCondition>,
    /// The scan is opened at the first row, so that one that never runs refuses nothing.
    scan: Option<Box<dyn RowScan>>,
    /// These are the attributes that narrowed the current pass. This is `None` before a pass begins.
    narrowed_by: Option<Vec<usize>>,
    /// This holds the rows of a pass that could not give them in order.
    sorted: Option<SortedRows>,
}

impl ScanExecution {
    fn end_pass(&mut self) {
        self.narrowed_by = None;
        if let Some(sorted) = self.sorted.take() {
            sorted.end();
        }
    }
}

/// # Safety
/// [`begin`] has run for the node, and no other reference to its state is in use.
unsafe fn execution_of<'a>(node: *mut ForeignScanState) -> &'a mut ScanExecution {
    // SAFETY: `begin` has put a `ScanExecution` there.
    unsafe { &mut *(*node).fdw_state.cast() }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn begin(node: *mut ForeignScanState, _flags: i32) {
    // SAFETY: the plan is one that `plan::plan` made. The state is dropped with the statement's memory.
    unsafe {
        let scan = &mut (*node).ss;
        let plan = &*scan.ps.plan.cast::<pg_sys::ForeignScan>();
        let PlanData { needed, comparisons, order } = PlanData::from_list(plan.fdw_private);
        let operands = lists::pointers(pg_sys::ExecInitExprList(plan.fdw_exprs, &mut scan.ps));
        debug_assert_eq!(comparisons.len(), operands.len());
        let conditions = comparisons.into_iter().zip(operands);
        let foreign = Rc::new(describe((*scan.ss_currentRelation).rd_id));
        let needed = needed.into_iter().map(|attribute| attribute as usize).collect();
        let execution = ScanExecution {
            request: ScanRequest::new(&foreign, moments_of(scan.ps.state), needed, order),
            foreign,
            conditions: conditions.map(|(comparison, operand)| PushedCondition { comparison, operand }).collect(),
            scan: None,
            narrowed_by: None,
            sorted: None,
        };
        let mut statement_memory = PgMemoryContexts::For((*scan.ps.state).es_query_cxt);
        (*node).fdw_state = statement_memory.leak_and_drop_on_delete(execution).cast();
    }
}

/// Fills slices of the table's width with the next row, in the current memory context. Returns false at the end.
pub fn next_row(scan: &mut dyn RowScan, values: &mut [Datum], nulls: &mut [bool]) -> bool {
    nulls.fill(true);
    let found = scan.next(&mut |attribute, cell| {
        if let Some(datum) = cell.datum() {
            values[attribute] = datum;
            nulls[attribute] = false;
        }
    });
    found.unwrap_or_else(|error| error.raise())
}

/// Puts the next row in the slot, with its values in the current memory context. At the end it empties the slot, and
/// returns false.
///
/// # Safety
/// The slot has the descriptor of the scan's table.
pub unsafe fn fill_slot(scan: &mut dyn RowScan, slot: *mut pg_sys::TupleTableSlot) -> bool {
    // SAFETY: the slot's arrays have the table's width.
    unsafe {
        pg_sys::ExecClearTuple(slot);
        let width = (*(*slot).tts_tupleDescriptor).natts as usize;
        let values = slice::from_raw_parts_mut((*slot).tts_values, width);
        let nulls = slice::from_raw_parts_mut((*slot).tts_isnull, width);
        let has_row = next_row(scan, values, nulls);
        if has_row {
            pg_sys::ExecStoreVirtualTuple(slot);
        }
        has_row
    }
}

/// Returns the scan's slot with the next row, or empty at the end.
#[pg_guard]
pub unsafe extern "C-unwind" fn iterate(node: *mut ForeignScanState) -> *mut pg_sys::TupleTableSlot {
    // SAFETY: `begin` has run. The slot has the table's width, and the current memory context lasts until the next row.
    unsafe {
        let execution = execution_of(node);
        let scan = execution.scan.get_or_insert_with(|| {
            execution.request.open(execution.foreign.clone()).unwrap_or_else(|error| error.raise())
        });
        let slot = (*node).ss.ss_ScanTupleSlot;
        if execution.narrowed_by.is_none() {
            let context = (*node).ss.ps.ps_ExprContext;
            let restrictions = execution.conditions.iter().map(|condition| condition.evaluate(context)).collect();
            execution.narrowed_by = Some(scan.restrict(restrictions));
            if !scan.is_ordered().unwrap_or_else(|error| error.raise()) {
                let memory = (*(*node).ss.ps.state).es_query_cxt;
                execution.sorted = Some(SortedRows::of(scan.as_mut(), &execution.request.order, slot, memory));
            }
        }
        match &mut execution.sorted {
            Some(sorted) => sorted.next_into(slot),
            None => _ = fill_slot(scan.as_mut(), slot),
        }
        slot
    }
}

/// Has the next row start a new pass, with the operands that apply then.
#[pg_guard]
pub unsafe extern "C-unwind" fn rescan(node: *mut ForeignScanState) {
    // SAFETY: `begin` has run.
    unsafe { execution_of(node) }.end_pass();
}

/// The rest of the state is dropped with the statement's memory.
#[pg_guard]
pub unsafe extern "C-unwind" fn end(node: *mut ForeignScanState) {
    // SAFETY: `begin` has run.
    unsafe { execution_of(node) }.end_pass();
}

#[pg_guard]
pub unsafe extern "C-unwind" fn explain(node: *mut ForeignScanState, output: *mut pg_sys::ExplainState) {
    // SAFETY: `begin` has run.
    let execution = unsafe { execution_of(node) };
    let show = |label: &CStr, text: &str| {
        // SAFETY: Postgres passes a valid output, and copies the strings.
        unsafe { pg_sys::ExplainPropertyText(label.as_ptr(), c_string(text).as_ptr(), output) }
    };
    if let Some(moment) = &execution.request.moment {
        match execution.scan.as_ref().and_then(|scan| scan.moment()) {
            Some(seq) => show(c"Moment", &format!("{moment} (seq {seq})")),
            None => show(c"Moment", moment),
        }
    }

    let foreign = execution.foreign.clone();
    // Without ANALYZE no pass has run, and every condition is shown.
    let was_used =
        |found: &KeyComparison| execution.narrowed_by.as_ref().is_none_or(|used| used.contains(&found.attribute));
    let used = execution.conditions.iter().map(|condition| condition.comparison).filter(was_used);
    let (keys, filters): (Vec<_>, Vec<_>) = used.partition(|comparison| comparison.is_narrowing);
    for (label, comparisons) in [(c"Pushed Keys", keys), (c"Pushed Filters", filters)] {
        let described = Vec::from_iter(comparisons.iter().filter_map(|comparison| describe_key(&foreign, comparison)));
        if !described.is_empty() {
            show(label, &described.join(", "));
        }
    }
    if !execution.request.order.attributes.is_empty() {
        show(c"Pushed Order", &describe_order(&foreign, &execution.request.order));
    }
}

fn describe_order(foreign: &ForeignTable, order: &ScanOrder) -> String {
    let suffix = if order.direction == Direction::Backward { " DESC" } else { "" };
    let columns = order.attributes.iter().filter_map(|&attribute| foreign.columns.get(attribute)?.as_ref());
    Vec::from_iter(columns.map(|column| format!("{}{suffix}", column.name))).join(", ")
}

fn describe_key(foreign: &ForeignTable, comparison: &KeyComparison) -> Option<String> {
    let column = foreign.columns.get(comparison.attribute)?.as_ref()?;
    let relation = match comparison.relation {
        Relation::Equal if comparison.is_array => "in a list",
        Relation::Equal => "equal",
        Relation::AtLeast => "lower bound",
        Relation::AtMost => "upper bound",
    };
    Some(format!("{} ({relation})", column.name))
}
