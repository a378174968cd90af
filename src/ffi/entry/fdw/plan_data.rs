//! What the planner hands to the executor.
//!
//! Postgres copies plans, so a plan can hold only Postgres's own nodes. Its `fdw_private` is two lists of integers: the
//! needed attributes, and four numbers for each condition on the key. Its `fdw_exprs` are the operands of those
//! conditions, in the same order.

use pgrx::pg_sys::{List, Oid};

use crate::fdw::pushdown::Relation;
use crate::ffi::lists;

/// A condition on a column of the key, without its operand.
#[derive(Clone, Copy)]
pub struct KeyComparison {
    /// Attributes are counted from 0.
    pub attribute: usize,
    pub relation: Relation,
    pub collation: Oid,
    /// This is true for `column = ANY (array)` and its like.
    pub is_array: bool,
}

impl KeyComparison {
    fn to_integers(self) -> [i32; 4] {
        [self.attribute as i32, self.relation as i32, u32::from(self.collation) as i32, self.is_array.into()]
    }

    fn from_integers([attribute, relation, collation, is_array]: [i32; 4]) -> Self {
        let relation = if relation == Relation::AtMost as i32 {
            Relation::AtMost
        } else if relation == Relation::AtLeast as i32 {
            Relation::AtLeast
        } else {
            Relation::Equal
        };
        Self {
            attribute: attribute as usize,
            relation,
            collation: Oid::from(collation as u32),
            is_array: is_array != 0,
        }
    }
}

pub struct PlanData {
    /// The query reads these attributes, which are counted from 0.
    pub needed: Vec<i32>,
    pub comparisons: Vec<KeyComparison>,
}

impl PlanData {
    /// Makes the plan's `fdw_private`, in the current memory context.
    pub fn into_list(self) -> *mut List {
        let needed = lists::of_integers(self.needed);
        let comparisons = lists::of_integers(self.comparisons.into_iter().flat_map(KeyComparison::to_integers));
        lists::of_pointers([needed, comparisons])
    }

    /// # Safety
    /// `list` was made by [`Self::into_list`], or is a copy of such a list.
    pub unsafe fn from_list(list: *mut List) -> Self {
        // SAFETY: the list holds two lists of integers.
        unsafe {
            let parts = lists::pointers::<List>(list);
            let numbers = lists::integers(parts[1]);
            let (groups, _) = numbers.as_chunks();
            Self {
                needed: lists::integers(parts[0]),
                comparisons: groups.iter().copied().map(KeyComparison::from_integers).collect(),
            }
        }
    }
}
