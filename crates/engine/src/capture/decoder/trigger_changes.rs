//! Follows `CREATE TRIGGER` and `DROP TRIGGER` in the details of the trigger's table.
//!
//! Either is an alteration of that table, with a `ddl` row in the feed, so that the moments before and after differ.

use std::sync::Arc;

use ddl::TriggerChange;
use model::change::Op;
use model::details::Trigger;
use model::layout::Layout;

use super::batch_builder::BatchBuilder;
use super::draft::VersionDraft;
use super::schema_tracker::SchemaTracker;
use crate::capture::batch::ContentsAfterDdl;

pub(super) fn apply(schema: &mut SchemaTracker, batch: &mut BatchBuilder, change: TriggerChange) {
    match change {
        TriggerChange::Create { table, trigger, place, if_not_exists } => {
            if let Some(layout) = schema.known_table(&table)
                && !(if_not_exists && owner(schema, &table.database, &trigger.name).is_some())
            {
                alter_triggers(schema, batch, &layout, |triggers| ddl::add_trigger(triggers, trigger, &place));
            }
        }
        TriggerChange::Drop { database, name } => {
            if let Some((layout, name)) = owner(schema, &database, &name) {
                alter_triggers(schema, batch, &layout, |triggers| triggers.retain(|trigger| trigger.name != name));
            }
        }
        TriggerChange::Unknown => {
            for layout in schema.tables().all() {
                let mut draft = VersionDraft::after(&layout);
                draft.definition.doubt_details("a statement about some table's triggers was not understood");
                if layout.version.is_recorded() && draft.definition != layout.version.definition {
                    schema.define(batch, draft, None, ContentsAfterDdl::Kept);
                }
            }
        }
    }
}

/// Returns the table that is known to have the trigger, and the trigger's own spelling of its name. Servers differ on
/// whether letter case counts, so the very name is looked for first.
fn owner(schema: &SchemaTracker, database: &str, name: &str) -> Option<(Arc<Layout>, String)> {
    let tables = schema.tables().iter().filter(|layout| layout.version.name.database == database);
    let triggers = tables.flat_map(|layout| {
        let details = layout.version.definition.details.iter();
        details.flat_map(|details| &details.triggers).map(move |trigger| (layout, &trigger.name))
    });
    let namesakes = triggers.filter(|(_, other)| other.eq_ignore_ascii_case(name));
    namesakes.max_by_key(|(_, other)| *other == name).map(|(layout, name)| (layout.clone(), name.clone()))
}

fn alter_triggers(
    schema: &mut SchemaTracker,
    batch: &mut BatchBuilder,
    layout: &Arc<Layout>,
    alter: impl FnOnce(&mut Vec<Trigger>),
) {
    let mut draft = VersionDraft::after(layout);
    if let Some(details) = &mut draft.definition.details {
        alter(&mut details.triggers);
        schema.define(batch, draft, Some(Op::Alter), ContentsAfterDdl::Kept);
    }
}
