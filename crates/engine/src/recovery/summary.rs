//! The comment that a script opens with.

use super::chosen::{ChoiceScope, ChosenChanges};
use super::plan::ScriptPlan;
use super::request::ScriptOptions;
use super::schema_repair::GuardedDdl;
use super::step_store::{StepCounts, StepStore};
use crate::render::{OnConflict, Triggers};

/// The comment's first line names at most so many tables or statements.
const MOST_NAMED: usize = 10;

pub struct ScriptSummary<'a> {
    pub chosen: &'a ChosenChanges,
    pub options: ScriptOptions,
    pub plan: &'a ScriptPlan,
    pub steps: &'a StepStore,
    /// These are the places of the destinations that the script writes.
    pub order: &'a [usize],
}

impl ScriptSummary<'_> {
    pub fn lines(&self, before_rows: &[GuardedDdl], after_rows: &[&GuardedDdl]) -> Vec<String> {
        let mut lines = vec![self.headline()];
        lines.extend(before_rows.iter().map(|ddl| format!("First it {}.", ddl.summary)));
        for &place in self.order {
            let name = &self.plan.destinations[place].layout.version.name;
            lines.push(format!("In {name} it {}", self.work(&self.steps.counts(place))));
        }
        lines.extend(after_rows.iter().map(|ddl| format!("Then it {}.", ddl.summary)));
        for repair in self.plan.destinations.iter().map(|destination| &destination.repair) {
            let table = &repair.version.name;
            lines.extend(
                repair
                    .triggers
                    .iter()
                    .map(|trigger| format!("Last it creates the trigger {} on {table}.", trigger.name)),
            );
        }
        lines.dedup();
        lines.extend(self.rules(!before_rows.is_empty()));
        lines.extend(self.plan.notes.lines());
        lines
    }

    fn headline(&self) -> String {
        let source = &self.chosen.source;
        let counts = self.order.iter().map(|&place| (place, self.steps.counts(place).changes));
        let counts = Vec::from_iter(counts.filter(|(_, changes)| *changes > 0));
        let total: u64 = counts.iter().map(|(_, changes)| changes).sum();
        let mut parts = Vec::new();
        if !self.plan.losses.is_empty() {
            parts.push(some_of(&self.plan.losses));
        }
        if total > 0 || parts.is_empty() {
            let which = if self.chosen.scope == ChoiceScope::Listed { "chosen " } else { "" };
            let (since, until) = (source.describe(self.chosen.extent.after), source.describe(self.chosen.extent.last));
            let name = |place: usize| &self.plan.destinations[place].layout.version.name;
            let tables = Vec::from_iter(counts.iter().map(|(place, changes)| format!("{changes} in {}", name(*place))));
            let colon = if total > 0 { ": " } else { "" };
            parts.push(format!("{total} {which}change(s) after {since}, up to {until}{colon}{}", some_of(&tables)));
        }
        format!("{} {}.", if self.options.is_replay { "Replays" } else { "Undoes" }, parts.join(", and "))
    }

    fn work(&self, counts: &StepCounts) -> String {
        let actions = [("inserts", counts.inserts), ("updates", counts.updates), ("deletes", counts.deletes)];
        let actions =
            actions.iter().filter(|(_, count)| *count > 0).map(|(verb, count)| format!("{verb} {count} row(s)"));
        let mut work = Vec::from_iter(actions).join(", ") + ".";
        if counts.conflicts > 0 {
            let outcome = if self.options.on_conflict == OnConflict::Skip { "skipped" } else { "overwritten" };
            work += &format!(" Of those, {} have changed since, and are {outcome}.", counts.conflicts);
        }
        if counts.kept_values > 0 {
            work += &format!(" {} value(s) were written again since, and are kept.", counts.kept_values);
        }
        work
    }

    fn rules(&self, has_ddl: bool) -> Vec<String> {
        let conflicts = match (self.options.on_conflict, self.options.triggers) {
            (OnConflict::Refuse, _) => "If a row is not as expected, it stops.",
            (_, Triggers::Bypass) => "If another row changes before it runs, it stops, and you must generate it again.",
            (OnConflict::Skip, _) => "If a row is not as expected, it skips that row, and prints its key at the end.",
            (OnConflict::Overwrite, _) => "If a row is not as expected, it overwrites that row.",
        };
        let triggers = match self.options.triggers {
            Triggers::Refuse => "If a trigger would fire, it stops.",
            Triggers::Bypass => "It fires no trigger.",
            Triggers::Fire => "Triggers will fire.",
        };
        let mut rules = vec![
            format!("{conflicts} {triggers}"),
            "It writes the rows in one transaction, so if it stops it commits none.".into(),
        ];
        if has_ddl {
            rules.push("MySQL commits DDL by itself. If the script stops, fix the cause and run it again.".into());
        }
        for &place in self.order {
            let version = &self.plan.destinations[place].layout.version;
            if !version.definition.is_transactional() {
                rules.push(format!(
                    "{} has no transactions, so its changes stay even if the script stops.",
                    version.name
                ));
            }
        }
        rules
    }
}

fn some_of(items: &[String]) -> String {
    let more = if items.len() > MOST_NAMED { ", and more" } else { "" };
    format!("{}{more}", items[..items.len().min(MOST_NAMED)].join(", "))
}
