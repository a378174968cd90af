//! Finds the account behind each transaction, from the lists of connections that the server gave around it.
//!
//! The binlog names a connection only by its id. An id means one connection on one server, until that server stops. The
//! lists all come through one session, which a restart would have ended. So a transaction that lies between the
//! positions of two lists was logged by the same running server that made them, however late it is read.
//!
//! ```text
//!                 list: 7 = app         list: 7 = app, 9 = ops        list: 7 = app
//! ────────●────────────┼──────●────●─────────────┼────────●──────●─────────┼───────●──────▶ position
//! id      7                   7    9                      9      12                7
//! account none                app  ops                    ops    none              waits for the next list
//! ```
//!
//! A transaction gets no account if it lies before the first list, if neither neighbouring list has its connection, if
//! the two disagree, or if it was first committed elsewhere, since its id is then that of another server's connection.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use model::account::{AccountRange, ConnectionList};
use model::change::Seq;
use model::position::Position;
use rustc_hash::FxHashMap;

/// The lists that wait for the stream hold at most about this many connections. Beyond it, a new list takes the place
/// of the last.
const MOST_LISTED: usize = 500_000;
/// Beyond this many transactions that wait for a list, the oldest get no account.
const MOST_WAITING: usize = 500_000;

/// A stored transaction that names its connection.
pub(super) struct ClientTransaction {
    /// This lies just after the transaction.
    pub position: Position,
    pub first_seq: Seq,
    pub last_seq: Seq,
    pub connection_id: u32,
    /// This is the id of the server on which the connection was, if that is known.
    pub server_id: Option<u32>,
}

#[derive(Default)]
pub(super) struct AccountTracker {
    /// The first is the last list before the waiting transactions.
    lists: VecDeque<ConnectionList>,
    listed: usize,
    waiting: VecDeque<ClientTransaction>,
    /// This is each connection's last range, for as long as its next transaction may extend it.
    open: FxHashMap<u32, AccountRange>,
    unsaved: BTreeMap<(u32, Seq), AccountRange>,
}

fn weight(list: &ConnectionList) -> usize {
    list.accounts.len() + 1
}

impl AccountTracker {
    /// `None` says that later lists, if any, come through another session.
    pub fn add_list(&mut self, list: Option<ConnectionList>) {
        let Some(list) = list else {
            *self = Self { unsaved: std::mem::take(&mut self.unsaved), ..Self::default() };
            return;
        };
        if self.lists.back().is_some_and(|last| !list.position.has_reached(&last.position)) {
            return;
        }
        // Of several lists at one position, only the first and the last have a transaction for a neighbour.
        let is_idle = self.lists.iter().rev().nth(1).is_some_and(|earlier| earlier.position == list.position);
        let is_full = self.listed > MOST_LISTED && self.lists.len() > 2;
        if (is_idle || is_full)
            && let Some(replaced) = self.lists.pop_back()
        {
            self.listed -= weight(&replaced);
        }
        self.listed += weight(&list);
        self.lists.push_back(list);
        self.settle();
    }

    pub fn add_transaction(&mut self, transaction: ClientTransaction) {
        if self.lists.is_empty() {
            return;
        }
        self.waiting.push_back(transaction);
        self.settle();
        if self.waiting.len() > MOST_WAITING
            && let Some(oldest) = self.waiting.pop_front()
        {
            self.record(&oldest, None);
        }
    }

    /// Drops the lists that no transaction from this position on can have for a neighbour.
    pub fn pass(&mut self, position: &Position) {
        let oldest = self.waiting.front().map_or(position, |waiting| &waiting.position).clone();
        self.drop_lists_before(&oldest);
    }

    fn drop_lists_before(&mut self, position: &Position) {
        while self.lists.get(1).is_some_and(|next| is_after(position, next))
            && let Some(dropped) = self.lists.pop_front()
        {
            self.listed -= weight(&dropped);
            if let Some(list) = self.lists.front() {
                self.open.retain(|connection_id, _| list.accounts.contains_key(connection_id));
            }
        }
    }

    /// Decides each waiting transaction that has a list after it.
    fn settle(&mut self) {
        while let Some(transaction) = self.waiting.pop_front() {
            self.drop_lists_before(&transaction.position);
            let before = self.lists.front().filter(|list| is_after(&transaction.position, list));
            let account = match (before, self.lists.get(1)) {
                (None, _) => None,
                (Some(before), Some(after)) => account_between(before, after, &transaction),
                (Some(_), None) => return self.waiting.push_front(transaction),
            };
            self.record(&transaction, account);
        }
    }

    fn record(&mut self, transaction: &ClientTransaction, account: Option<Arc<str>>) {
        let &ClientTransaction { connection_id, first_seq, last_seq, .. } = transaction;
        let Some(account) = account else {
            self.open.remove(&connection_id);
            return;
        };
        let new_range = || AccountRange { connection_id, first_seq, last_seq, account: account.to_string() };
        let range = self.open.entry(connection_id).or_insert_with(new_range);
        if range.account != *account {
            *range = new_range();
        }
        range.last_seq = last_seq;
        self.unsaved.entry((connection_id, range.first_seq)).or_insert_with(|| range.clone()).last_seq = last_seq;
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The ranges that are new, or have grown.
    pub fn take_unsaved(&mut self) -> Vec<AccountRange> {
        std::mem::take(&mut self.unsaved).into_values().collect()
    }
}

/// Whether the transaction that ends at this position was logged after the list's position was read.
fn is_after(position: &Position, list: &ConnectionList) -> bool {
    position.has_reached(&list.position) && *position != list.position
}

fn account_between(
    before: &ConnectionList,
    after: &ConnectionList,
    transaction: &ClientTransaction,
) -> Option<Arc<str>> {
    if [before, after].iter().any(|list| transaction.server_id != Some(list.server_id)) {
        return None;
    }
    match (before.accounts.get(&transaction.connection_id), after.accounts.get(&transaction.connection_id)) {
        (Some(earlier), Some(later)) if earlier != later => None,
        (earlier, later) => earlier.or(later).cloned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN_SERVER: u32 = 1;

    fn list(tracker: &mut AccountTracker, offset: u64, accounts: &[(u32, &str)]) {
        let accounts = Arc::new(accounts.iter().map(|&(id, account)| (id, account.into())).collect());
        let position = Position::new("binlog.000002", offset);
        tracker.add_list(Some(ConnectionList { position, server_id: OWN_SERVER, accounts }));
    }

    /// The transaction's seq is its offset.
    fn transaction(offset: u64, connection_id: u32) -> ClientTransaction {
        ClientTransaction {
            position: Position::new("binlog.000002", offset),
            first_seq: Seq(offset as i64),
            last_seq: Seq(offset as i64),
            connection_id,
            server_id: Some(OWN_SERVER),
        }
    }

    fn saved(tracker: &mut AccountTracker) -> Vec<String> {
        let show = |range: AccountRange| {
            format!("{} {}..{} {}", range.connection_id, range.first_seq, range.last_seq, range.account)
        };
        tracker.take_unsaved().into_iter().map(show).collect()
    }

    #[test]
    fn either_neighbouring_list_names_the_account_however_late_the_stream_is() {
        let mut tracker = AccountTracker::default();
        list(&mut tracker, 100, &[(7, "app")]);
        list(&mut tracker, 200, &[(7, "app"), (9, "ops")]);
        list(&mut tracker, 300, &[(7, "app")]);
        for (offset, connection_id) in [(100, 7), (110, 7), (200, 9), (210, 9), (220, 12), (230, 7), (310, 7)] {
            tracker.add_transaction(transaction(offset, connection_id));
        }
        assert_eq!(saved(&mut tracker), ["7 110..230 app", "9 200..210 ops"]);
        list(&mut tracker, 400, &[]);
        assert_eq!(saved(&mut tracker), ["7 110..310 app"]);
    }

    #[test]
    fn an_id_from_before_the_first_list_may_be_of_an_earlier_run_of_the_server() {
        let mut tracker = AccountTracker::default();
        list(&mut tracker, 100, &[(7, "app")]);
        list(&mut tracker, 200, &[(7, "app")]);
        for file in ["other.000009", "binlog.000001"] {
            tracker.add_transaction(ClientTransaction { position: Position::new(file, 150), ..transaction(1, 7) });
        }
        tracker.add_list(None);
        list(&mut tracker, 300, &[(7, "ops")]);
        tracker.add_transaction(transaction(250, 7));
        assert!(saved(&mut tracker).is_empty());
    }

    #[test]
    fn no_range_covers_a_replicated_transaction_with_the_same_id() {
        let mut tracker = AccountTracker::default();
        list(&mut tracker, 100, &[(7, "app")]);
        tracker.add_transaction(transaction(110, 7));
        tracker.add_transaction(ClientTransaction { server_id: Some(2), ..transaction(120, 7) });
        tracker.add_transaction(transaction(130, 7));
        list(&mut tracker, 200, &[(7, "app")]);
        assert_eq!(saved(&mut tracker), ["7 110..110 app", "7 130..130 app"]);
    }

    #[test]
    fn a_connection_that_changes_its_user_has_no_account_around_the_change() {
        let mut tracker = AccountTracker::default();
        for (offset, account) in [(100, "app"), (200, "app"), (300, "ops"), (400, "ops")] {
            list(&mut tracker, offset, &[(7, account)]);
            tracker.add_transaction(transaction(offset + 10, 7));
        }
        assert_eq!(saved(&mut tracker), ["7 110..110 app", "7 310..310 ops"]);
    }

    #[test]
    fn lists_do_not_pile_up() {
        let mut tracker = AccountTracker::default();
        for _ in 0..100 {
            list(&mut tracker, 100, &[(7, "app")]);
        }
        assert_eq!(tracker.lists.len(), 2);
        for offset in 101..200 {
            list(&mut tracker, offset, &[(7, "app")]);
            tracker.pass(&Position::new("binlog.000002", offset));
        }
        assert_eq!((tracker.lists.len(), tracker.listed), (2, 4));
    }
}
