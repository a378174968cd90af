//! A cache of table maps, so that a map that comes again is not worked out again.
//!
//! Every statement logs a map for each table that it changes, and its rows events then name the map by its table id.
//! Nearly always the map is the same, byte for byte, as the last one with that id. The cache keeps each map's bytes
//! with whatever its user has derived from them, and drops that as soon as the id comes with other bytes.

use model::server::Server;
use model::value::Unreadable;
use rustc_hash::FxHashMap;

use super::column::DAMAGED_MAP;
use super::table_map::{TableMap, table_id};

/// The latest table map for each table id, each with a `T` that the user attaches to it.
pub struct TableMapCache<T> {
    maps: FxHashMap<u64, CachedMap<T>>,
    limit: usize,
}

struct CachedMap<T> {
    body: Vec<u8>,
    attached: T,
}

impl<T> TableMapCache<T> {
    /// Makes a cache that [`Self::trim`] empties once it holds more than `limit` maps.
    pub fn new(limit: usize) -> Self {
        Self { maps: FxHashMap::default(), limit }
    }

    /// Stores a map without parsing it, and returns its table id, or `None` if the body is too short to have one.
    /// `attach` is called only if the map is new or has changed.
    pub fn remember(&mut self, body: &[u8], attach: impl FnOnce() -> T) -> Option<u64> {
        let id = table_id(body)?;
        if !self.holds(id, body) {
            self.maps.insert(id, CachedMap { body: body.to_vec(), attached: attach() });
        }
        Some(id)
    }

    /// Stores a map, and returns what is attached to it. The map is parsed and passed to `attach` only if it is new or
    /// has changed. A map that cannot be parsed leaves the cache as it was.
    pub fn remember_parsed(
        &mut self,
        body: &[u8],
        server: Server,
        attach: impl FnOnce(&TableMap) -> T,
    ) -> Result<&T, Unreadable> {
        let id = table_id(body).ok_or(DAMAGED_MAP)?;
        if !self.holds(id, body) {
            let map = TableMap::parse(body, server)?;
            self.maps.insert(id, CachedMap { body: body.to_vec(), attached: attach(&map) });
        }
        self.get(id).ok_or(DAMAGED_MAP)
    }

    /// Returns what is attached to the map with this table id.
    pub fn get(&self, id: u64) -> Option<&T> {
        self.maps.get(&id).map(|map| &map.attached)
    }

    /// Returns what is attached to the map with this table id, for a user who derives it later.
    pub fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        self.maps.get_mut(&id).map(|map| &mut map.attached)
    }

    /// Returns the bytes of the map with this table id, as [`TableMap::parse`] takes them.
    pub fn body(&self, id: u64) -> Option<&[u8]> {
        self.maps.get(&id).map(|map| map.body.as_slice())
    }

    /// Forgets every map if there are too many. A server numbers a table anew each time it opens it, so old ids pile
    /// up. Forgetting is safe only between transactions, because each transaction maps its tables again.
    pub fn trim(&mut self) {
        if self.maps.len() > self.limit {
            self.maps.clear();
        }
    }

    fn holds(&self, id: u64, body: &[u8]) -> bool {
        self.body(id) == Some(body)
    }
}
