//! Keeps the server's answers about single tables, so that it is not asked again for each event.

use std::collections::BTreeMap;

use model::position::Position;
use model::schema::TableName;

use super::decode_context::DecodeContext;
use super::host::DecoderHost;
use crate::capture::inspection::Inspection;

/// Each inspection is kept until the stream meets a statement that the inspection could not know of.
#[derive(Default)]
pub(super) struct InspectionCache {
    by_table: BTreeMap<TableName, Inspection>,
}

impl InspectionCache {
    /// Returns `None` unless the server can be asked, and its answer holds at the stream's position.
    pub fn get<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        name: &TableName,
    ) -> Result<Option<&Inspection>, H::Error> {
        if !self.by_table.contains_key(name)
            && let Some(inspection) = cx.host.inspect(cx.at, name)?
        {
            self.by_table.insert(name.clone(), inspection);
        }
        Ok(self.by_table.get(name).filter(|inspection| inspection.holds_at(&cx.at.position)))
    }

    /// Drops the inspections that were made before a statement which may have changed a table or a trigger.
    pub fn forget_older_than(&mut self, statement: &Position) {
        self.by_table.retain(|_, inspection| *statement <= inspection.asked_at);
    }

    pub fn clear(&mut self) {
        self.by_table.clear();
    }
}
