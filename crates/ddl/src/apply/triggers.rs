//! Puts a new trigger among a table's others.

use model::details::Trigger;

use crate::statement::TriggerPlace;

/// The trigger replaces one of the same name.
pub fn add_trigger(triggers: &mut Vec<Trigger>, trigger: Trigger, place: &TriggerPlace) {
    triggers.retain(|other| other.name != trigger.name);
    let position = |name: &str| triggers.iter().position(|other| other.name.eq_ignore_ascii_case(name));
    let at = match place {
        TriggerPlace::Last => None,
        TriggerPlace::After(name) => position(name).map(|at| at + 1),
        TriggerPlace::Before(name) => position(name),
    };
    triggers.insert(at.unwrap_or(triggers.len()), trigger);
}
