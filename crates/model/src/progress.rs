//! How far capture has come, and through which logs. Stored with the watermark.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::Seq;
use super::gtid::{Gtid, GtidOrigin, GtidSet};
use super::position::{Position, Time};
use super::resume_point::ResumePoint;

/// Transactions whose GTIDs count up under one origin. The executed set is stored once for all of them.
#[derive(Debug, PartialEq, Eq)]
pub struct GtidRun {
    /// At the run's start. `None` if the server logs no GTIDs.
    pub executed: Option<GtidSet>,
    /// The GTID that the run counts up from.
    pub first: Option<Gtid>,
}

/// A point between two transactions, by position and by GTIDs.
#[derive(Clone, Debug)]
pub struct LogPoint {
    pub position: Position,
    pub run: Arc<GtidRun>,
    /// The number of the run's last GTID so far.
    pub number: u64,
}

impl LogPoint {
    /// Starts a run, at the transaction `last` if there is one.
    pub fn new(resume_point: &ResumePoint, last: Option<Gtid>) -> Self {
        let number = last.as_ref().map_or(0, |gtid| gtid.number);
        let run = GtidRun { executed: resume_point.gtids.clone(), first: last };
        Self { position: resume_point.position.clone(), run: Arc::new(run), number }
    }

    /// Moves past one transaction.
    pub fn pass(&mut self, resume_point: &ResumePoint, gtid: Option<&Gtid>) {
        match gtid {
            Some(gtid) if Some(&gtid.origin) != self.origin() || gtid.number != self.number.wrapping_add(1) => {
                *self = Self::new(resume_point, Some(gtid.clone()));
            }
            _ => {
                self.position.clone_from(&resume_point.position);
                self.number = gtid.map_or(self.number, |gtid| gtid.number);
            }
        }
    }

    fn origin(&self) -> Option<&GtidOrigin> {
        self.run.first.as_ref().map(|first| &first.origin)
    }

    pub fn last_gtid(&self) -> Option<Gtid> {
        self.origin().map(|origin| Gtid { origin: origin.clone(), number: self.number })
    }

    pub fn executed(&self) -> Option<GtidSet> {
        let mut executed = self.run.executed.clone()?;
        if let Some(first) = &self.run.first {
            executed.insert_range(&first.origin, first.number..=self.number);
        }
        Some(executed)
    }
}

/// The facts about a transaction of the history.
#[derive(Clone, Debug)]
pub struct Commit {
    /// Just after it.
    pub place: LogPoint,
    pub time: Time,
    /// Whether the place's last GTID is this transaction's own.
    pub has_gtid: bool,
    pub connection_id: Option<u32>,
}

impl Commit {
    /// For rows that no transaction of MySQL's made. It takes the time of the one before it.
    pub fn synthetic(place: LogPoint) -> Self {
        Self { place, time: Time(0), has_gtid: false, connection_id: None }
    }

    pub fn gtid(&self) -> Option<Gtid> {
        self.place.last_gtid().filter(|_| self.has_gtid)
    }
}

/// One end of a stretch of the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryPoint {
    pub seq: Seq,
    pub position: Position,
    pub gtids: Option<GtidSet>,
    /// No later transaction has an earlier time.
    pub clock: Time,
}

/// A stretch read from one server's binlog without a break. Positions compare only within one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    /// After a failover it is set once the new server has caught up with what was read from the old one.
    pub first: Option<HistoryPoint>,
    pub last: Option<HistoryPoint>,
    /// Why changes are missing between the previous stretch and this one.
    pub gap: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    #[serde(rename = "bookmark")]
    pub resume_point: ResumePoint,
    pub seq: Seq,
    /// No later transaction gets an earlier time, so every moment before it is settled.
    pub clock: Time,
    #[serde(rename = "stretches")]
    pub epochs: Vec<Epoch>,
    /// The last break of all tables. It binds also the spans that were already broken, and were not written again.
    pub broken: Seq,
    pub segments: u32,
    /// Where `stop_at`, as it was then written, ended what readers see. Capture reads on until its copies are done.
    pub stopped: Option<(String, HistoryPoint)>,
    /// Those copies are done.
    pub finished: bool,
    /// Where the server was last started, or another took its place. Tables not compared since then are due for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarted: Option<Seq>,
    /// Why the server is changing tables without logging it, for as long as it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlogged: Option<String>,
    /// How far the server had replicated at the last probe, if it does not log what it replicates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicated: Option<String>,
    #[serde(default, skip_serializing_if = "UnclearTimes::is_empty")]
    pub unclear_times: UnclearTimes,
}

/// The periods in which commits cannot be dated, because the source's clock jumped. Each is a start and an end, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnclearTimes(Vec<(Time, Time)>);

impl UnclearTimes {
    /// Beyond so many periods, the two oldest are joined.
    const MOST: usize = 50;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A period that ends at [`Time::MAX`] is open until [`Self::close`] is called.
    pub fn add(&mut self, mut start: Time, mut end: Time) {
        while let Some((earlier_start, earlier_end)) = self.0.pop_if(|(_, earlier_end)| *earlier_end >= start) {
            start = start.min(earlier_start);
            end = end.max(earlier_end);
        }
        self.0.push((start, end));
        if self.0.len() > Self::MOST {
            self.0[1].0 = self.0[0].0;
            self.0.remove(0);
        }
    }

    pub fn close(&mut self, at: Time) {
        if let Some((_, end @ Time::MAX)) = self.0.last_mut() {
            *end = at;
        }
    }

    pub fn around(&self, time: Time) -> Option<(Time, Time)> {
        self.0.iter().copied().find(|&(start, end)| start <= time && time < end)
    }
}

impl Progress {
    pub fn starting_at(resume_point: ResumePoint, clock: Time) -> Self {
        let first = HistoryPoint {
            seq: Seq(0),
            position: resume_point.position.clone(),
            gtids: resume_point.gtids.clone(),
            clock,
        };
        let epochs = vec![Epoch { first: Some(first), ..Epoch::default() }];
        Self {
            resume_point,
            seq: Seq::NONE,
            clock,
            epochs,
            broken: Seq::NONE,
            segments: 0,
            stopped: None,
            finished: false,
            restarted: None,
            unlogged: None,
            replicated: None,
            unclear_times: UnclearTimes::default(),
        }
    }

    pub fn mark(&self) -> HistoryPoint {
        let ResumePoint { position, gtids, .. } = self.resume_point.clone();
        HistoryPoint { seq: self.seq, position, gtids, clock: self.clock }
    }

    /// The end of what readers see.
    pub fn watermark(&self) -> HistoryPoint {
        self.stopped.as_ref().map_or_else(|| self.mark(), |(_, mark)| mark.clone())
    }

    /// The gap that the moment lies in: its cause, and its two ends.
    pub fn gap_at(&self, moment: Seq) -> Option<(&str, &HistoryPoint, &HistoryPoint)> {
        self.epochs.windows(2).find_map(|pair| {
            let (cause, last, first) = (pair[1].gap.as_deref()?, pair[0].last.as_ref()?, pair[1].first.as_ref()?);
            (last.seq < moment && moment < first.seq).then_some((cause, last, first))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unclear_periods_that_meet_are_joined() {
        let mut periods = UnclearTimes::default();
        periods.add(Time(10), Time(20));
        periods.add(Time(30), Time::MAX);
        periods.close(Time(40));
        assert_eq!(periods.around(Time(25)), None);
        assert_eq!(periods.around(Time(40)), None);
        periods.add(Time(15), Time(35));
        assert_eq!(periods.around(Time(25)), Some((Time(10), Time(40))));
    }
}
