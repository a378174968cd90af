//! What the decoder keeps between runs, besides the tables. It is stored as JSON with the watermark.

use std::collections::{BTreeMap, BTreeSet};

use model::schema::Encoding;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CatalogState {
    /// The patterns under which the tables were last listed, with those for columns on the last line. It is `None`
    /// before the first listing.
    pub patterns: Option<String>,
    pub lower_case_names: bool,
    pub databases: BTreeMap<String, Encoding>,
    /// The databases that had, when they were listed, room for tables which the MySQL user cannot see. `None` has the
    /// tables listed anew.
    pub partly_visible: Option<BTreeSet<String>>,
    /// These three count the ids that have been given out.
    pub tables: u32,
    pub versions: u32,
    pub keyspaces: u32,
}
