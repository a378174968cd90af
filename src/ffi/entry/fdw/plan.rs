//! Tells the planner what a scan costs, and finds the conditions on the key.
//!
//! A plan's `fdw_exprs` are the operands of those conditions. Its `fdw_private` is two lists of integers: the needed
//! attributes, and for each condition its attribute, relation, collation and whether the operand is an array.

use std::ffi::c_void;
use std::ptr;

use pgrx::pg_sys::{self, List, Node, NodeTag, Oid, PlannerInfo, RelOptInfo, RestrictInfo};
use pgrx::{PgMemoryContexts, is_a, pg_guard};

use super::{describe, or_raise};
use crate::fdw::pushdown::Relation;
use crate::fdw::scan::Estimate;
use crate::ffi::items;

/// In the planner's units, as measured against a plain table's scan.
const START_COST: f64 = 0.5;
const SEEK_COST: f64 = 0.5;
const ROW_COST: f64 = 0.05;

struct KeyCondition {
    clause: *mut RestrictInfo,
    attribute: usize,
    relation: Relation,
    collation: Oid,
    operand: *mut Node,
    is_array: bool,
}

/// The column of this table that the expression is, counted from 0.
unsafe fn column(mut node: *mut Node, table: &RelOptInfo) -> Option<(usize, Oid)> {
    unsafe {
        let kind = pg_sys::exprType(node);
        while is_a(node, NodeTag::T_RelabelType) {
            node = (*node.cast::<pg_sys::RelabelType>()).arg.cast();
        }
        let var = is_a(node, NodeTag::T_Var).then(|| &*node.cast::<pg_sys::Var>())?;
        (var.varno as u32 == table.relid && var.varlevelsup == 0 && var.varattno > 0)
            .then(|| (var.varattno as usize - 1, kind))
    }
}

unsafe fn key_condition(root: *mut PlannerInfo, table: &RelOptInfo, clause: *mut RestrictInfo) -> Option<KeyCondition> {
    unsafe {
        let node = (*clause).clause.cast::<Node>();
        let (operator, collation, arguments, is_array) = if is_a(node, NodeTag::T_OpExpr) {
            let comparison = &*node.cast::<pg_sys::OpExpr>();
            (comparison.opno, comparison.inputcollid, comparison.args, false)
        } else {
            let any = is_a(node, NodeTag::T_ScalarArrayOpExpr)
                .then(|| &*node.cast::<pg_sys::ScalarArrayOpExpr>())
                .filter(|any| any.useOr)?;
            (any.opno, any.inputcollid, any.args, true)
        };
        let [left, right] = items::<Node>(arguments)[..] else { return None };
        let flipped = column(left, table).is_none();
        let (own, operand) = if flipped && !is_array { (right, left) } else { (left, right) };
        let (attribute, kind) = column(own, table).filter(|(attribute, _)| estimate(table).key.contains(attribute))?;
        if pg_sys::bms_is_member(table.relid as i32, pg_sys::pull_varnos(root, operand))
            || pg_sys::contain_volatile_functions(operand)
            || pg_sys::contain_subplans(operand)
        {
            return None;
        }
        let family = (*pg_sys::lookup_type_cache(kind, pg_sys::TYPECACHE_BTREE_OPFAMILY as i32)).btree_opf;
        let relation = match (pg_sys::get_op_opfamily_strategy(operator, family), flipped) {
            (3, _) => Relation::Equal,
            (1 | 2, false) | (4 | 5, true) => Relation::AtMost,
            (1 | 2, true) | (4 | 5, false) => Relation::AtLeast,
            _ => return None,
        };
        Some(KeyCondition { clause, attribute, relation, collation, operand, is_array })
    }
}

unsafe fn key_conditions(root: *mut PlannerInfo, table: &RelOptInfo, lists: &[*mut List]) -> Vec<KeyCondition> {
    unsafe {
        lists.iter().flat_map(|&list| items(list)).filter_map(|clause| key_condition(root, table, clause)).collect()
    }
}

unsafe fn estimate(table: &RelOptInfo) -> &Estimate {
    unsafe { &*table.fdw_private.cast() }
}

/// How many seeks a scan makes, and how many rows it reads.
unsafe fn work(root: *mut PlannerInfo, table: &RelOptInfo, conditions: &[KeyCondition]) -> (f64, f64) {
    unsafe {
        let (mut seeks, mut used, mut exact) = (1.0, ptr::null_mut(), estimate(table).is_whole_key);
        for attribute in &estimate(table).key {
            let own = || conditions.iter().filter(|condition| condition.attribute == *attribute);
            used = own().fold(used, |list, condition| pg_sys::lappend(list, condition.clause.cast()));
            let Some(equal) = own().find(|condition| condition.relation == Relation::Equal) else {
                exact = false;
                break;
            };
            if equal.is_array {
                #[cfg(any(feature = "pg15", feature = "pg16"))]
                let length = f64::from(pg_sys::estimate_array_length(equal.operand));
                #[cfg(not(any(feature = "pg15", feature = "pg16")))]
                let length = pg_sys::estimate_array_length(root, equal.operand);
                seeks *= length;
            }
        }
        let share = || {
            pg_sys::clauselist_selectivity(
                root,
                used,
                table.relid as i32,
                pg_sys::JoinType::JOIN_INNER,
                ptr::null_mut(),
            )
        };
        (seeks, pg_sys::clamp_row_est(if exact { seeks } else { table.tuples * share() }))
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn size(root: *mut PlannerInfo, table: *mut RelOptInfo, oid: Oid) {
    // SAFETY: the planner passes its own nodes, and the estimate lives as long as they do.
    unsafe {
        let estimate = or_raise(describe(oid).estimate());
        (*table).tuples = estimate.rows.max(1.0);
        (*table).fdw_private = PgMemoryContexts::CurrentMemoryContext.leak_and_drop_on_delete(estimate).cast();
        pg_sys::set_baserel_size_estimates(root, table);
        (*table).rows =
            (*table).rows.min(work(root, &*table, &key_conditions(root, &*table, &[(*table).baserestrictinfo])).1);
    }
}

unsafe fn add_path(root: *mut PlannerInfo, table: *mut RelOptInfo, outer: pg_sys::Relids) {
    unsafe {
        let joined = pg_sys::get_baserel_parampathinfo(root, table, outer).as_mut();
        let clauses = [(*table).baserestrictinfo, joined.as_ref().map_or(ptr::null_mut(), |joined| joined.ppi_clauses)];
        let (seeks, read) = work(root, &*table, &key_conditions(root, &*table, &clauses));
        let rows = joined.map_or((*table).rows, |joined| {
            joined.ppi_rows = joined.ppi_rows.min(read);
            joined.ppi_rows
        });
        let total = START_COST + seeks * SEEK_COST + read * (ROW_COST + (*table).baserestrictcost.per_tuple);
        let path = pg_sys::create_foreignscan_path(
            root,
            table,
            ptr::null_mut(),
            rows,
            #[cfg(feature = "pg18")]
            0,
            START_COST,
            total,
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

#[pg_guard]
unsafe extern "C-unwind" fn is_column(
    _root: *mut PlannerInfo,
    table: *mut RelOptInfo,
    _class: *mut pg_sys::EquivalenceClass,
    member: *mut pg_sys::EquivalenceMember,
    attribute: *mut c_void,
) -> bool {
    // SAFETY: the planner passes its own nodes.
    unsafe { column((*member).em_expr.cast(), &*table).is_some_and(|(found, _)| found == attribute.addr()) }
}

/// One plain path, and one for each set of tables that can supply values of the key.
#[pg_guard]
pub unsafe extern "C-unwind" fn paths(root: *mut PlannerInfo, table: *mut RelOptInfo, _oid: Oid) {
    // SAFETY: the planner passes its own nodes.
    unsafe {
        let mut lists = vec![(*table).joininfo];
        for &attribute in estimate(&*table).key.iter().filter(|_| (*table).has_eclass_joins) {
            let attribute = ptr::without_provenance_mut(attribute);
            lists.push(pg_sys::generate_implied_equalities_for_column(
                root,
                table,
                Some(is_column),
                attribute,
                (*table).lateral_referencers,
            ));
        }
        let mut outers = vec![(*table).lateral_relids];
        for condition in key_conditions(root, &*table, &lists) {
            let others = pg_sys::bms_difference((*condition.clause).clause_relids, (*table).relids);
            let outer = pg_sys::bms_union(others, (*table).lateral_relids);
            if pg_sys::join_clause_is_movable_to(condition.clause, table)
                && !outers.iter().any(|&known| pg_sys::bms_equal(known, outer))
            {
                outers.push(outer);
            }
        }
        outers.into_iter().for_each(|outer| add_path(root, table, outer));
    }
}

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
    // SAFETY: the planner passes its own nodes.
    unsafe {
        let table = &*table;
        let (checks, mut used) = (pg_sys::extract_actual_clauses(clauses, false), ptr::null_mut());
        for expressions in [(*table.reltarget).exprs, checks] {
            pg_sys::pull_varattnos(expressions.cast(), table.relid, &mut used);
        }
        let is_used = |number: i32| pg_sys::bms_is_member(number - pg_sys::FirstLowInvalidHeapAttributeNumber, used);
        let needed = (0..i32::from(table.max_attr)).filter(|attribute| is_used(0) || is_used(attribute + 1));
        let conditions = key_conditions(root, table, &[clauses]);
        let facts = conditions.iter().flat_map(|found| {
            [found.attribute as i32, found.relation as i32, u32::from(found.collation) as i32, found.is_array.into()]
        });
        let integers = |numbers: &mut dyn Iterator<Item = i32>| {
            numbers.fold(ptr::null_mut(), |list, number| pg_sys::lappend_int(list, number))
        };
        let private = [integers(&mut { needed }), integers(&mut { facts })]
            .into_iter()
            .fold(ptr::null_mut(), |list, part| pg_sys::lappend(list, part.cast()));
        let operands =
            conditions.iter().fold(ptr::null_mut(), |list, found| pg_sys::lappend(list, found.operand.cast()));
        pg_sys::make_foreignscan(
            targets,
            checks,
            table.relid,
            operands,
            private,
            ptr::null_mut(),
            ptr::null_mut(),
            outer,
        )
    }
}
