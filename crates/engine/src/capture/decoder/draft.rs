//! A table's next version, while it is being worked out.

use std::sync::Arc;

use model::layout::Layout;
use model::pattern::Filter;
use model::schema::{ColumnId, Definition, TableName};
use model::version::{SchemaState, Version};

/// A draft is a version that has no ids yet. The schema tracker gives it those when it defines it.
#[derive(Clone)]
pub(super) struct VersionDraft {
    /// The version that this one replaces, unless the table is new.
    pub previous: Option<Arc<Layout>>,
    pub name: TableName,
    pub schema_state: SchemaState,
    pub definition: Definition,
    /// The excluded columns. One stays excluded under a new name, and in a copy of its table.
    pub omitted: Vec<ColumnId>,
}

impl VersionDraft {
    /// Starts a new table, of which only the name is known.
    pub fn new(name: TableName) -> Self {
        Self {
            previous: None,
            name,
            schema_state: SchemaState::Unknown,
            definition: Definition::default(),
            omitted: Vec::new(),
        }
    }

    /// Starts the version after `layout`, the same as it so far.
    pub fn after(layout: &Arc<Layout>) -> Self {
        let Version { name, schema_state, definition, omitted, .. } = layout.version.clone();
        Self { previous: Some(layout.clone()), name, schema_state, definition, omitted }
    }

    pub fn with_known_definition(self, definition: Definition) -> Self {
        Self { definition, schema_state: SchemaState::Known, ..self }
    }

    /// Applies the option `exclude_columns`. The table is unreadable if that leaves out too much, or too little.
    pub fn exclude_columns(&mut self, filter: &Filter) {
        let mut omitted = Vec::new();
        for column in &self.definition.columns {
            if self.omitted.contains(&column.id) || filter.excludes_column(&self.name, &column.name) {
                omitted.push(column.id);
            }
        }
        self.omitted = omitted;

        if self.schema_state != SchemaState::Known {
            return;
        }
        if self.definition.key.iter().any(|id| self.omitted.contains(id)) {
            self.schema_state = SchemaState::Unreadable("exclude_columns names a column of its key".into());
        } else if self.definition.granted.is_some() && !filter.excludes_columns_of(&self.name) {
            let why = "the MySQL user may read only some of its columns; name the others in exclude_columns";
            self.schema_state = SchemaState::Unreadable(why.into());
        }
    }

    /// Whether the draft includes a column that the stored rows lack because it was excluded.
    pub fn reveals_column(&self) -> bool {
        let Some(previous) = &self.previous else { return false };
        let is_revealed = |id: &ColumnId| !self.omitted.contains(id) && self.definition.column(*id).is_some();
        previous.version.is_recorded() && previous.version.omitted.iter().any(is_revealed)
    }
}

/// The outcome of looking a draft's table up in the catalogue.
pub(super) enum CatalogLookup {
    /// The draft now says what the catalogue does. Its state is `Unknown` if the catalogue cannot tell yet.
    Found(VersionDraft),
    /// The catalogue has no such table, and the draft is unchanged.
    Absent(VersionDraft),
}

impl CatalogLookup {
    /// Returns the draft of a table that the log shows to exist. If the catalogue lacks it, the user cannot see it.
    pub fn or_invisible(self) -> VersionDraft {
        match self {
            Self::Found(draft) => draft,
            Self::Absent(draft) => {
                let why = "the MySQL user cannot see it; grant SELECT on it";
                VersionDraft { schema_state: SchemaState::Unreadable(why.into()), ..draft }
            }
        }
    }
}
