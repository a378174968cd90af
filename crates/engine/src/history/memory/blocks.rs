//! The records of the packed format in memory, with snapshots and transactions.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use model::error::Error;
use model::version::VersionId;

use crate::history::packed::{BlockStore, StoredRecord};
use crate::history::ranges::{Direction, KeyRange};

type RecordBytes = Rc<[u8]>;
pub type RecordMap = BTreeMap<Vec<u8>, RecordBytes>;

/// What is committed. A snapshot shares the map until either is changed.
#[derive(Default)]
pub struct MemoryBlocks {
    pub committed: RefCell<Rc<RecordMap>>,
    last_id: Cell<u64>,
}

/// One transaction, under the snapshot that it began with.
pub struct BlockTransaction {
    blocks: Rc<MemoryBlocks>,
    visible: RefCell<Rc<RecordMap>>,
    /// Each address has its new bytes, or none if its record was deleted.
    written: RefCell<BTreeMap<Vec<u8>, Option<RecordBytes>>>,
}

impl BlockTransaction {
    pub fn begin(blocks: &Rc<MemoryBlocks>) -> Rc<Self> {
        Rc::new(Self { blocks: blocks.clone(), visible: blocks.committed.clone(), written: RefCell::default() })
    }

    pub fn commit(&self) {
        let mut committed = self.blocks.committed.borrow_mut();
        for (address, bytes) in self.written.take() {
            match bytes {
                Some(bytes) => Rc::make_mut(&mut committed).insert(address, bytes),
                None => Rc::make_mut(&mut committed).remove(&address),
            };
        }
    }
}

impl BlockStore for BlockTransaction {
    fn first(&self, addresses: &KeyRange, direction: Direction) -> Option<StoredRecord> {
        let visible = self.visible.borrow();
        let mut records = visible.range(addresses.from.clone()..addresses.to.clone());
        let (address, bytes) = if direction == Direction::Forward { records.next() } else { records.next_back() }?;
        Some(StoredRecord { address: address.clone(), bytes: bytes.to_vec() })
    }

    fn read(&self, address: &[u8], bytes: Range<usize>) -> Vec<u8> {
        self.visible.borrow().get(address).and_then(|record| record.get(bytes)).unwrap_or_default().to_vec()
    }

    fn insert(&self, address: &[u8], bytes: &[u8]) {
        let bytes = Rc::<[u8]>::from(bytes);
        let replaced = Rc::make_mut(&mut self.visible.borrow_mut()).insert(address.to_vec(), bytes.clone());
        assert!(replaced.is_none(), "an address has one record");
        self.written.borrow_mut().insert(address.to_vec(), Some(bytes));
    }

    fn delete(&self, addresses: &KeyRange) {
        let mut visible = self.visible.borrow_mut();
        let deleted = Rc::make_mut(&mut visible).extract_if(addresses.from.clone()..addresses.to.clone(), |_, _| true);
        self.written.borrow_mut().extend(deleted.map(|(address, _)| (address, None)));
    }

    fn new_id(&self) -> u64 {
        self.blocks.last_id.update(|id| id + 1);
        self.blocks.last_id.get()
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        job();
    }

    fn keep_alive(&self) {}

    fn describe_version(&self, version: VersionId) -> String {
        format!("version {}", version.0)
    }

    fn fail(&self, error: Error) -> ! {
        std::panic::resume_unwind(Box::new(error))
    }
}
