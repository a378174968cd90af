//! What was made of each table map, so that one that comes again is not read again.

use binlog::rows::{TableMap, table_id};
use model::error::Error;
use model::server::Server;
use rustc_hash::FxHashMap;

use super::walk::RawEvent;

/// A server numbers a table anew each time it opens it, so old numbers pile up.
const MAX_MAPS: usize = 10_000;

pub struct Maps<T>(FxHashMap<Option<u64>, (Vec<u8>, T)>);

impl<T> Maps<T> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    pub fn remember(
        &mut self,
        map: &RawEvent<'_>,
        server: Server,
        make: impl FnOnce(&TableMap) -> T,
    ) -> Result<&T, Error> {
        let id = table_id(map.body);
        if self.0.get(&id).is_none_or(|(bytes, _)| bytes != map.body) {
            let parsed = TableMap::parse(map.body, server).map_err(|cause| map.damage(cause))?;
            self.0.insert(id, (map.body.to_vec(), make(&parsed)));
        }
        self.get(map).ok_or_else(|| map.damage("a table map has no number"))
    }

    pub fn get(&self, rows: &RawEvent<'_>) -> Option<&T> {
        self.0.get(&table_id(rows.body)).map(|(_, made)| made)
    }

    /// Only between transactions, as each one maps its tables again.
    pub fn trim(&mut self) {
        if self.0.len() > MAX_MAPS {
            self.0.clear();
        }
    }
}
