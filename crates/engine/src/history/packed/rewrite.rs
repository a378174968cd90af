//! Replaces packs. All of upkeep's rewriting goes through an editor, which only the holder of upkeep's lock may open.

use std::rc::Rc;

use model::change::{Change, Seq};

use super::address::{self, PackPart, RecordSeries};
use super::batch::{PackBatch, PackedStatement};
use super::directory::PackDirectory;
use super::limits::PackLimits;
use super::pack_encoder::{EncodedPack, write_directory};
use super::row_block::{ChangeBuffers, EntryHeader, WantedParts};
use super::state::PackState;
use super::store::BlockStore;
use super::view::PackView;
use crate::history::ranges::{KeyRange, SeqRange};

pub struct PackEditor {
    /// It has a cache of its own, so that no reader comes upon what may yet be rolled back.
    pub(super) view: PackView,
    pub(super) limits: PackLimits,
}

impl PackEditor {
    pub fn open(store: Rc<dyn BlockStore>, limits: PackLimits) -> Self {
        Self { view: PackView::open(store, Rc::default()), limits }
    }

    /// A sweep up to this seq has finished.
    pub fn freed(&self) -> Seq {
        self.view.state.freed
    }

    /// Stores a change of the state alone.
    pub(super) fn edit_state(&mut self, edit: impl FnOnce(&mut PackState)) {
        edit(&mut self.view.state);
        self.view.state.write(&*self.view.store);
    }

    /// Tells readers that packs or runs were replaced.
    pub(super) fn start_epoch(&mut self, edit: impl FnOnce(&mut PackState)) {
        self.view.state.epoch = self.view.store.new_id();
        self.edit_state(edit);
        self.view = PackView::open(self.view.store.clone(), self.view.cache.clone());
    }

    /// Shows `take` those changes of a pack that are wanted.
    pub(super) fn unpack_changes(
        &self,
        pack: &Rc<PackDirectory>,
        is_wanted: impl Fn(&EntryHeader) -> bool,
        mut take: impl FnMut(Change<&[u8]>),
    ) {
        let mut buffers = ChangeBuffers::default();
        for block in self.view.row_blocks(pack) {
            for (entry, _) in block.headers(&self.view).enumerate().filter(|(_, header)| is_wanted(header)) {
                take(block.change(&self.view, entry, WantedParts::All, &mut buffers));
            }
        }
    }

    /// Adds a pack's transactions to the batch, from the one that holds `first` on, and its wanted statements.
    pub(super) fn unpack_log(
        &self,
        pack: &PackDirectory,
        first: Seq,
        is_wanted: impl Fn(&PackedStatement) -> bool,
        batch: &mut PackBatch,
    ) {
        for place in pack.logs.iter().filter(|place| place.seqs.last >= first) {
            let log = self.view.log_block(pack, place);
            for index in log.begun_by(first).saturating_sub(1)..log.commit_count() {
                batch.push_commit(log.commit(index).unwrap_or_else(|_| self.view.lost_log(place)));
            }
            for statement in log.statements.iter().filter(|statement| is_wanted(statement)) {
                batch.push_statement(statement.clone());
            }
        }
    }

    /// Stores the batch in place of some packs that follow each other. The caller then starts an epoch.
    pub(super) fn replace(&self, packs: &[Rc<PackDirectory>], batch: &PackBatch) {
        let (Some(first), Some(last)) = (packs.first(), packs.last()) else { return };
        let store = &*self.view.store;
        let seqs = SeqRange::new(first.seqs.after, last.seqs.last);
        let from = RecordSeries::DIRECTORIES.at(first.seqs.last);
        store.delete(&KeyRange { from, to: RecordSeries::DIRECTORIES.at(seqs.last.next()) });
        for pack in packs.iter().filter(|pack| pack.inline.is_none()) {
            store.delete(&KeyRange::only(address::body(pack.id, PackPart::Rows)));
            store.delete(&KeyRange::only(address::body(pack.id, PackPart::Log)));
        }
        EncodedPack::new(store.new_id(), seqs, batch, &self.limits).write(store);
    }

    /// Deletes a pack's transactions and statements, and leaves its rows where they are. The caller then starts an epoch.
    pub(super) fn delete_log(&self, pack: &PackDirectory) {
        let store = &*self.view.store;
        let mut directory = pack.clone();
        directory.logs.clear();
        directory.outline = None;
        directory.size.commits = 0;
        match &mut directory.inline {
            Some(bodies) => bodies[PackPart::Log as usize].clear(),
            None => store.delete(&KeyRange::only(address::body(pack.id, PackPart::Log))),
        }
        store.delete(&KeyRange::only(RecordSeries::DIRECTORIES.at(pack.seqs.last)));
        write_directory(store, &directory);
    }
}
