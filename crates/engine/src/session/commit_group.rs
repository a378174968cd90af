//! Decides when a session commits. Commits are grouped by what is waiting: idle, one transaction is visible at once, and
//! behind, many share a commit.

use std::time::Duration;

/// Rows wait at most this long for a commit while more keep coming.
const LONGEST_GROUP: Duration = Duration::from_secs(1);
/// They wait only this long if the source has sinks, so that those work on a backlog side by side with capture.
const LONGEST_GROUP_FOR_SINKS: Duration = Duration::from_millis(80);
/// They wait at most this long for the next batch while the queues are empty, but the server is known to have more.
const LONGEST_PAUSE: Duration = Duration::from_millis(300);
/// The chunks of a copy are gathered for this long. The table cannot be read before the copy ends.
const COPY_GROUP: Duration = Duration::from_millis(100);
/// The watermark is written this often when only its position and time have moved.
const IDLE_SAVE_EVERY: Duration = Duration::from_millis(1500);

/// This describes what has been recorded since the last commit, and what is to come.
#[derive(Clone, Copy, Default)]
pub struct CommitGroup {
    /// The last commit was this long ago.
    pub age: Duration,
    /// Nothing was recorded for this long.
    pub quiet_for: Duration,
    /// There is more to save than a later position and time.
    pub has_news: bool,
    /// A user waits for this very commit.
    pub is_awaited: bool,
    pub is_more_queued: bool,
    /// The server is known to have more than the stream has brought.
    pub is_behind: bool,
    /// A copy is under way, and the stream has brought nothing.
    pub is_copy_alone: bool,
}

impl CommitGroup {
    pub fn is_due(self, has_sinks: impl FnOnce() -> bool) -> bool {
        if self.is_awaited || self.age > IDLE_SAVE_EVERY {
            return true;
        }
        let is_more_coming = self.is_more_queued
            || (self.is_behind && self.quiet_for <= LONGEST_PAUSE)
            || (self.is_copy_alone && self.age < COPY_GROUP);
        let is_overdue = || self.age > LONGEST_GROUP || (self.age > LONGEST_GROUP_FOR_SINKS && has_sinks());
        self.has_news && (!is_more_coming || is_overdue())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the first of some ages, in milliseconds, at which the group is committed.
    fn committed_at(group: CommitGroup, has_sinks: bool) -> Option<u64> {
        let is_due = |age: &u64| CommitGroup { age: Duration::from_millis(*age), ..group }.is_due(|| has_sinks);
        [0, 90, 110, 1100, 1600].into_iter().find(is_due)
    }

    #[test]
    fn a_group_grows_only_while_more_is_known_to_come() {
        let idle = CommitGroup::default();
        let alone = CommitGroup { has_news: true, ..idle };
        let backlog = CommitGroup { is_behind: true, ..alone };
        assert_eq!(committed_at(idle, false), Some(1600));
        assert_eq!(committed_at(alone, false), Some(0));
        assert_eq!(committed_at(backlog, false), Some(1100));
        assert_eq!(committed_at(backlog, true), Some(90));
        assert_eq!(committed_at(CommitGroup { quiet_for: 2 * LONGEST_PAUSE, ..backlog }, false), Some(0));
        assert_eq!(committed_at(CommitGroup { is_awaited: true, ..backlog }, false), Some(0));
        assert_eq!(committed_at(CommitGroup { is_copy_alone: true, ..alone }, false), Some(110));
    }
}
