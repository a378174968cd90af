//! The callbacks that plan a scan. They tell the planner what a scan costs, and find the conditions on the key.
//!
//! Postgres calls [`size`], [`paths`] and [`plan`] in that order. Every `unsafe fn` here requires that its pointers are
//! the planner's own nodes, and that [`size`] has stored its estimate in the table's node.

use std::ffi::c_void;
use std::ptr;

use pgrx::pg_sys::{self, List, Node, NodeTag, Oid, PlannerInfo, RelOptInfo, RestrictInfo};
use pgrx::{PgMemoryContexts, is_a, pg_guard};

use super::plan_data::{KeyComparison, PlanData};
use super::table::describe;
use crate::fault::Reportable;
use crate::fdw::pushdown::Relation;
use crate::fdw::scan::Estimate;
use crate::ffi::lists;

// The costs are in the planner's units, as measured against a plain table's scan.
const START_COST: f64 = 0.5;
const SEEK_COST: f64 = 0.5;
const ROW_COST: f64 = 0.05;

/// A clause of the query that compares a column of the key with something that the scan does not change.
struct KeyClause {
    clause: *mut RestrictInfo,
    comparison: KeyComparison,
    operand: *mut Node,
}

/// A clause of the form `left operator right`, or `left operator ANY (right)`.
struct BinaryClause {
    operator: Oid,
    collation: Oid,
    left: *mut Node,
    right: *mut Node,
    is_array: bool,
}

impl BinaryClause {
    unsafe fn of(node: *mut Node) -> Option<Self> {
        let new = |operator, collation, arguments, is_array| {
            // SAFETY: the arguments of an operator are a list of expressions.
            let [left, right] = unsafe { lists::pointers(arguments) }[..] else { return None };
            Some(Self { operator, collation, left, right, is_array })
        };
        // SAFETY: the node is cast only to the type that its tag names.
        unsafe {
            if is_a(node, NodeTag::T_OpExpr) {
                let plain = &*node.cast::<pg_sys::OpExpr>();
                return new(plain.opno, plain.inputcollid, plain.args, false);
            }
            if is_a(node, NodeTag::T_ScalarArrayOpExpr) {
                let with_array = &*node.cast::<pg_sys::ScalarArrayOpExpr>();
                // ALL has this node too.
                if with_array.useOr {
                    return new(with_array.opno, with_array.inputcollid, with_array.args, true);
                }
            }
            None
        }
    }
}

unsafe fn estimate_of(table: &RelOptInfo) -> &Estimate {
    // SAFETY: `size` has put an `Estimate` there.
    unsafe { &*table.fdw_private.cast() }
}

/// Returns the attribute, counted from 0, if the expression is a column of this table.
unsafe fn attribute_of(mut node: *mut Node, table: &RelOptInfo) -> Option<usize> {
    // SAFETY: a node is cast only to the type that its tag names.
    unsafe {
        while is_a(node, NodeTag::T_RelabelType) {
            node = (*node.cast::<pg_sys::RelabelType>()).arg.cast();
        }
        if !is_a(node, NodeTag::T_Var) {
            return None;
        }
        let var = &*node.cast::<pg_sys::Var>();
        let is_own_column = var.varno as u32 == table.relid && var.varlevelsup == 0 && var.varattno > 0;
        is_own_column.then(|| var.varattno as usize - 1)
    }
}

/// Says whether the expression can be evaluated once, before a pass over the table.
unsafe fn is_fixed_during_scan(root: *mut PlannerInfo, table: &RelOptInfo, expression: *mut Node) -> bool {
    // SAFETY: these functions only inspect the planner's nodes.
    unsafe {
        !pg_sys::bms_is_member(table.relid as i32, pg_sys::pull_varnos(root, expression))
            && !pg_sys::contain_volatile_functions(expression)
            && !pg_sys::contain_subplans(expression)
    }
}

/// Returns how a column stands to the operand, if the operator is one of those by which the column's type is sorted.
/// A strict bound counts as an inclusive one, since Postgres checks the clause again.
fn relation_of(operator: Oid, column_type: Oid, is_column_on_left: bool) -> Option<Relation> {
    // SAFETY: the cache returns an entry or raises an error, and the second function takes any OIDs.
    let strategy = unsafe {
        let family = (*pg_sys::lookup_type_cache(column_type, pg_sys::TYPECACHE_BTREE_OPFAMILY as i32)).btree_opf;
        pg_sys::get_op_opfamily_strategy(operator, family)
    };
    let is_left_smaller = match strategy as u32 {
        pg_sys::BTEqualStrategyNumber => return Some(Relation::Equal),
        pg_sys::BTLessStrategyNumber | pg_sys::BTLessEqualStrategyNumber => true,
        pg_sys::BTGreaterStrategyNumber | pg_sys::BTGreaterEqualStrategyNumber => false,
        _ => return None,
    };
    Some(if is_left_smaller == is_column_on_left { Relation::AtMost } else { Relation::AtLeast })
}

unsafe fn key_clause(root: *mut PlannerInfo, table: &RelOptInfo, clause: *mut RestrictInfo) -> Option<KeyClause> {
    // SAFETY: all the nodes are parts of the planner's clause.
    unsafe {
        let BinaryClause { operator, collation, left, right, is_array } = BinaryClause::of((*clause).clause.cast())?;
        let is_column_on_left = is_array || attribute_of(left, table).is_some();
        let (column, operand) = if is_column_on_left { (left, right) } else { (right, left) };
        let attribute = attribute_of(column, table)?;
        if !estimate_of(table).key.contains(&attribute) || !is_fixed_during_scan(root, table, operand) {
            return None;
        }
        let relation = relation_of(operator, pg_sys::exprType(column), is_column_on_left)?;
        Some(KeyClause { clause, comparison: KeyComparison { attribute, relation, collation, is_array }, operand })
    }
}

/// Picks the clauses on the key out of lists of `RestrictInfo`.
unsafe fn key_clauses(root: *mut PlannerInfo, table: &RelOptInfo, clause_lists: &[*mut List]) -> Vec<KeyClause> {
    // SAFETY: the lists and their clauses are the planner's.
    unsafe {
        let clauses = clause_lists.iter().flat_map(|&list| lists::pointers(list));
        clauses.filter_map(|clause| key_clause(root, table, clause)).collect()
    }
}

/// What one pass over a table is expected to take.
struct ScanEffort {
    seeks: f64,
    rows_read: f64,
}

/// A scan uses the equalities on the first columns of the key, and any bounds on the column after them.
unsafe fn effort(root: *mut PlannerInfo, table: &RelOptInfo, clause_lists: &[*mut List]) -> ScanEffort {
    // SAFETY: all the nodes are the planner's.
    unsafe {
        let estimate = estimate_of(table);
        let clauses = key_clauses(root, table, clause_lists);
        let mut seeks = 1.0;
        let mut used = Vec::new();
        let mut is_one_row_per_seek = estimate.is_whole_key;
        for &attribute in &estimate.key {
            let mut on_column = clauses.iter().filter(|found| found.comparison.attribute == attribute);
            used.extend(on_column.clone().map(|found| found.clause));
            let Some(equality) = on_column.find(|found| found.comparison.relation == Relation::Equal) else {
                is_one_row_per_seek = false;
                break;
            };
            if equality.comparison.is_array {
                #[cfg(any(feature = "pg15", feature = "pg16"))]
                let length = f64::from(pg_sys::estimate_array_length(equality.operand));
                #[cfg(not(any(feature = "pg15", feature = "pg16")))]
                let length = pg_sys::estimate_array_length(root, equality.operand);
                seeks *= length;
            }
        }
        let rows_read = if is_one_row_per_seek {
            seeks
        } else {
            let used = lists::of_pointers(used);
            let join_type = pg_sys::JoinType::JOIN_INNER;
            table.tuples * pg_sys::clauselist_selectivity(root, used, table.relid as i32, join_type, ptr::null_mut())
        };
        ScanEffort { seeks, rows_read: pg_sys::clamp_row_est(rows_read) }
    }
}

/// Estimates how many rows the table has, and how many pass the query's conditions.
#[pg_guard]
pub unsafe extern "C-unwind" fn size(root: *mut PlannerInfo, table: *mut RelOptInfo, oid: Oid) {
    let estimate = describe(oid).estimate().unwrap_or_else(|error| error.raise());
    // SAFETY: the planner passes its own nodes, and the estimate lives as long as they do.
    unsafe {
        (*table).tuples = estimate.rows.max(1.0);
        (*table).fdw_private = PgMemoryContexts::CurrentMemoryContext.leak_and_drop_on_delete(estimate).cast();
        pg_sys::set_baserel_size_estimates(root, table);
        let effort = effort(root, &*table, &[(*table).baserestrictinfo]);
        (*table).rows = (*table).rows.min(effort.rows_read);
    }
}

/// Offers one plain path, and one for each set of tables that can supply values of the key.
#[pg_guard]
pub unsafe extern "C-unwind" fn paths(root: *mut PlannerInfo, table: *mut RelOptInfo, _oid: Oid) {
    // SAFETY: the planner passes its own nodes, and has called `size`.
    unsafe {
        let join_clauses = join_clause_lists(root, table);
        let mut outer_sets = vec![(*table).lateral_relids];
        for KeyClause { clause, .. } in key_clauses(root, &*table, &join_clauses) {
            let others = pg_sys::bms_difference((*clause).clause_relids, (*table).relids);
            let outer = pg_sys::bms_union(others, (*table).lateral_relids);
            let is_new = !outer_sets.iter().any(|&known| pg_sys::bms_equal(known, outer));
            if is_new && pg_sys::join_clause_is_movable_to(clause, table) {
                outer_sets.push(outer);
            }
        }
        for outer in outer_sets {
            add_path(root, table, outer);
        }
    }
}

/// Returns the clauses that join the table to others. The planner keeps equalities apart, in equivalence classes, so
/// those on the key's columns are made from there.
unsafe fn join_clause_lists(root: *mut PlannerInfo, table: *mut RelOptInfo) -> Vec<*mut List> {
    // SAFETY: the nodes are the planner's. The callback's argument is a number, and is never followed as a pointer.
    unsafe {
        let mut clause_lists = vec![(*table).joininfo];
        if (*table).has_eclass_joins {
            for &attribute in &estimate_of(&*table).key {
                clause_lists.push(pg_sys::generate_implied_equalities_for_column(
                    root,
                    table,
                    Some(is_attribute),
                    ptr::without_provenance_mut(attribute),
                    (*table).lateral_referencers,
                ));
            }
        }
        clause_lists
    }
}

/// Says whether a member of an equivalence class is the column whose number is passed in place of a pointer.
#[pg_guard]
unsafe extern "C-unwind" fn is_attribute(
    _root: *mut PlannerInfo,
    table: *mut RelOptInfo,
    _class: *mut pg_sys::EquivalenceClass,
    member: *mut pg_sys::EquivalenceMember,
    attribute: *mut c_void,
) -> bool {
    // SAFETY: the planner passes its own nodes.
    unsafe { attribute_of((*member).em_expr.cast(), &*table) == Some(attribute.addr()) }
}

/// Offers a path that makes one pass for each row of the `outer` tables.
unsafe fn add_path(root: *mut PlannerInfo, table: *mut RelOptInfo, outer: pg_sys::Relids) {
    // SAFETY: the nodes are the planner's, and each null stands for a part that a path may lack.
    unsafe {
        let parameters = pg_sys::get_baserel_parampathinfo(root, table, outer).as_mut();
        let join_clauses = parameters.as_ref().map_or(ptr::null_mut(), |parameters| parameters.ppi_clauses);
        let ScanEffort { seeks, rows_read } = effort(root, &*table, &[(*table).baserestrictinfo, join_clauses]);
        let mut rows = (*table).rows;
        if let Some(parameters) = parameters {
            parameters.ppi_rows = parameters.ppi_rows.min(rows_read);
            rows = parameters.ppi_rows;
        }
        let total_cost = START_COST + seeks * SEEK_COST + rows_read * (ROW_COST + (*table).baserestrictcost.per_tuple);
        let path = pg_sys::create_foreignscan_path(
            root,
            table,
            ptr::null_mut(),
            rows,
            #[cfg(feature = "pg18")]
            0,
            START_COST,
            total_cost,
            ptr::null_mut(),
            outer,
            ptr::null_mut(),
            #[cfg(any(feature = "pg17", feature = "pg18"))]
            ptr::null_mut(),
            ptr::null_mut(),
        );
        pg_sys::add_path(table, path.cast());
    }
}

/// Makes the plan for the path that was chosen. Postgres checks every clause again, those on the key too.
#[pg_guard]
pub unsafe extern "C-unwind" fn plan(
    root: *mut PlannerInfo,
    table: *mut RelOptInfo,
    _oid: Oid,
    _path: *mut pg_sys::ForeignPath,
    targets: *mut List,
    clauses: *mut List,
    outer: *mut pg_sys::Plan,
) -> *mut pg_sys::ForeignScan {
    // SAFETY: the planner passes its own nodes, and has called `size`.
    unsafe {
        let table = &*table;
        let checks = pg_sys::extract_actual_clauses(clauses, false);
        let on_key = key_clauses(root, table, &[clauses]);
        let data = PlanData {
            needed: needed_attributes(table, checks),
            comparisons: on_key.iter().map(|found| found.comparison).collect(),
        };
        let operands = lists::of_pointers(on_key.iter().map(|found| found.operand));
        pg_sys::make_foreignscan(
            targets,
            checks,
            table.relid,
            operands,
            data.into_list(),
            ptr::null_mut(),
            ptr::null_mut(),
            outer,
        )
    }
}

/// Returns the attributes, counted from 0, that the query's results or its `checks` read.
unsafe fn needed_attributes(table: &RelOptInfo, checks: *mut List) -> Vec<i32> {
    // Postgres counts columns from 1, and gives this number to the row as a whole.
    const WHOLE_ROW: i32 = 0;
    let mut used = ptr::null_mut();
    // SAFETY: both lists hold the planner's expressions, and a null pointer is the empty set.
    unsafe {
        pg_sys::pull_varattnos((*table.reltarget).exprs.cast(), table.relid, &mut used);
        pg_sys::pull_varattnos(checks.cast(), table.relid, &mut used);
        let is_used = |number: i32| pg_sys::bms_is_member(number - pg_sys::FirstLowInvalidHeapAttributeNumber, used);
        (0..i32::from(table.max_attr)).filter(|attribute| is_used(WHOLE_ROW) || is_used(attribute + 1)).collect()
    }
}
