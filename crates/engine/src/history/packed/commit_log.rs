//! Finds the transaction and the statement behind a seq, in the packs' log blocks.

use std::rc::Rc;

use model::change::Seq;

use super::directory::{LogBlockPlace, PackDirectory};
use super::view::PackView;
use crate::history::ranges::SeqRange;
use crate::history::reader::{CommitLog, StoredCommit};

/// Some seqs, and the text of the statement behind them, if one is stored.
struct StatementRange {
    seqs: SeqRange,
    text: Option<Rc<str>>,
}

/// It keeps the last statement that it read, as the next seq most likely has the same.
pub struct PackedCommitLog {
    view: PackView,
    last_statement: Option<StatementRange>,
}

impl PackedCommitLog {
    pub fn new(view: PackView) -> Self {
        Self { view, last_statement: None }
    }

    /// Shows `find` the log blocks from the one that holds the seq on, until it finds something.
    fn search<T>(&self, seq: Seq, mut find: impl FnMut(&PackDirectory, &LogBlockPlace) -> Option<T>) -> Option<T> {
        self.view.packs_after(seq.previous()).find_map(|pack| {
            let first = pack.logs.partition_point(|place| place.seqs.last < seq);
            pack.logs[first..].iter().find_map(|place| find(&pack, place))
        })
    }

    /// A statement lies in the block where it ends, and never goes on past its transaction.
    fn find_statement(&self, seq: Seq) -> StatementRange {
        let mut after = seq.previous();
        let found = self.search(seq, |pack, place| {
            after = after.min(place.seqs.after);
            if place.has_statements {
                let statements = &self.view.log_block(pack, place).statements;
                let (ended, later) = statements.split_at(statements.partition_point(|statement| statement.last < seq));
                after = ended.last().map_or(after, |statement| statement.last);
                if let Some(next) = later.first() {
                    return Some(if next.first <= seq {
                        let seqs = SeqRange::new(next.first.previous(), next.last);
                        StatementRange { seqs, text: Some(Rc::from(&*next.text)) }
                    } else {
                        StatementRange { seqs: SeqRange::new(after, next.first.previous()), text: None }
                    });
                }
            }
            let seqs = SeqRange::new(after, place.last_begun.previous());
            (place.last_begun > seq).then_some(StatementRange { seqs, text: None })
        });
        found.unwrap_or(StatementRange { seqs: SeqRange::new(after, Seq::MAX), text: None })
    }
}

impl CommitLog for PackedCommitLog {
    fn holding(&mut self, seq: Seq) -> Option<StoredCommit> {
        let seq = seq.min(self.view.end());
        let pack = self.view.pack_at(seq)?;
        let place = pack.logs.get(pack.logs.partition_point(|place| place.seqs.last < seq))?;
        let log = self.view.log_block(&pack, place);
        let commit = log.commit(log.begun_by(seq).checked_sub(1)?);
        Some(commit.unwrap_or_else(|_| self.view.lost_log(place)))
    }

    fn following(&mut self, seq: Seq) -> Option<Seq> {
        self.search(seq.next(), |pack, place| {
            let log = (place.last_begun > seq).then(|| self.view.log_block(pack, place))?;
            log.first_seq(log.begun_by(seq))
        })
    }

    fn statement(&mut self, seq: Seq) -> Option<Rc<str>> {
        if !self.last_statement.as_ref().is_some_and(|last| last.seqs.contains(seq)) {
            self.last_statement = Some(self.find_statement(seq));
        }
        self.last_statement.as_ref()?.text.clone()
    }
}
