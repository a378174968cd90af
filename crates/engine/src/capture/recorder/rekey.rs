//! Stores a table's rows again when DDL gives it another key, so that MySQL need not be read.

use model::change::{Op, Origin};
use model::jsonb::Container;
use model::layout::Layout;
use model::span::BreakCause;
use model::value::has_twins;

use super::Recorder;
use crate::history::HistoryWriter;

const CAUSE: &str = "its key was redefined";

impl<S: HistoryWriter> Recorder<S> {
    /// The new key space begins whole, in the DDL's own transaction. Where the stored rows cannot tell the new keys,
    /// the table is healed instead.
    pub(super) fn carry_rows(&mut self, old: &Layout, new: &Layout) {
        let table = new.version.table;
        let keys_may_read_alike = new.key.iter().any(|&slot| has_twins(&new.column(slot).kind));
        let whole = self.span(table).filter(|span| span.has_base() && !keys_may_read_alike);
        let Some(verified_at) = whole.map(|span| span.copy.verified_at) else {
            return self.break_for(new, BreakCause::routine(CAUSE));
        };
        self.close(table, CAUSE);
        self.open(new, None);
        self.edit_span(table, |span| span.copy.verified_at = verified_at);
        self.track(table).pristine = false;
        let mut has_redacted_key = false;
        let carried = self.each_row_in(old.version.keyspace, new, |recorder, row| {
            has_redacted_key |= new.key.iter().any(|&slot| Container(&row.image).value(slot).is_redacted());
            let next = recorder.progress.seq.next();
            let key = if new.has_key() { new.key_of(&row.image) } else { new.version.keyspace.row_id(next) };
            recorder.append(new, Op::Carry, Origin::Snapshot, [&key, &row.image, &[]]);
            recorder.track(table).rows += 1;
            Ok(())
        });
        if carried.is_err() || has_redacted_key {
            self.break_for(new, BreakCause::routine(CAUSE));
        }
    }
}
