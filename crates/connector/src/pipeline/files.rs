//! Reads binlog files and decodes them, and answers for them what a server would be probed for.

use std::thread;
use std::time::{Duration, Instant};

use client::options::{FileOptions, OnGap};
use crossbeam_channel::{Receiver, Sender};
use engine::capture::{Decoder, Outage};
use engine::session::{Logging, ProbeMessage, StreamMessage};
use model::error::{Error, ErrorCode, Result};
use model::position::Time;
use model::probe::Probe;

use super::{PipelineState, ResumeState};
use crate::dump::load_dump;
use crate::files::{FileDecoderHost, FileHorizon, FileSeries, Folder, Gap, Reached, ResumedSeries, listing_at};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const PROBE_EVERY: Duration = Duration::from_secs(1);
/// Files that are copied side by side do not arrive in order, so a gap counts once it has stood for this long.
const GAP_TIMEOUT: Duration = Duration::from_secs(2);
const WORKER_POLL: Duration = Duration::from_millis(1);

pub(super) fn run(
    shared: &PipelineState,
    files: &FileOptions,
    resume: ResumeState,
    out: &Sender<StreamMessage>,
    requests: &Receiver<u64>,
    probe_messages: &Sender<ProbeMessage>,
) -> Result<()> {
    let ResumeState { resume_point, catalog, tables, seed, dump } = resume;
    let options = &shared.options;
    let folder =
        Folder { path: files.path.clone(), spool_folder: shared.spool_folder.clone(), cancel: shared.cancel.clone() };
    let horizon = FileHorizon::new(folder.clone(), resume_point.position.clone());
    let server = resume_point.server.clone();
    let mut reader = FileFollower {
        shared,
        folder,
        out,
        requests,
        probe_messages,
        horizon,
        server,
        request: 0,
        probed: Instant::now(),
    };
    reader.probe()?;
    let (series, after_gap) = match FileSeries::resume(&reader.folder, &resume_point)? {
        ResumedSeries::InPlace(series) => (*series, false),
        ResumedSeries::AfterGap(gap) => (reader.cross(gap)?, true),
    };
    // Later on the first file may be another, and the schema file would be taken for the wrong moment.
    let is_new = catalog.patterns.is_none() && !after_gap;
    let listing = is_new.then(|| listing_at(files, &reader.folder, &series.resume_point().position)).transpose()?;
    let dumped = seed.and_then(|seed| seed.dump).filter(|_| is_new);
    let send = |batch| shared.send_batch(out, batch);
    let host = FileDecoderHost { listing, dumped, lower_case_names: files.lower_case_names, send: &send };
    let at = series.resume_point();
    let mut decoder = Decoder::new(host, options.filter.clone(), options.statements, catalog, &tables, at);
    decoder.start(at, options.patterns.clone(), after_gap)?;
    if let Some(progress) = dump {
        load_dump(options, progress, &mut decoder, at, series.format.server, after_gap, &shared.cancel)?;
    }
    let failure = reader.follow(series, &mut decoder);
    // Files are read for what can be saved, so all before a fault goes first.
    reader.until_taken(out)?;
    failure
}

struct FileFollower<'a> {
    shared: &'a PipelineState,
    folder: Folder,
    out: &'a Sender<StreamMessage>,
    requests: &'a Receiver<u64>,
    probe_messages: &'a Sender<ProbeMessage>,
    horizon: FileHorizon,
    server: String,
    request: u64,
    probed: Instant,
}

impl FileFollower<'_> {
    fn follow(&mut self, mut series: FileSeries, decoder: &mut Decoder<FileDecoderHost<'_>>) -> Result<()> {
        let mut gap_since = None;
        loop {
            let reached = series.advance();
            if !matches!(reached, Ok(Reached::Transaction | Reached::Other)) {
                decoder.pause(series.resume_point())?;
            }
            match reached? {
                Reached::Transaction => {
                    let transaction = series.transaction();
                    self.cover(transaction.time)?;
                    decoder.transaction(transaction)?;
                    gap_since = None;
                }
                Reached::Other => {
                    // Files do not tell how durable the server's commits were, so the usual is assumed.
                    if let Some(restart) = series.take_restart() {
                        let outage = if restart.crashed { Outage::Crash } else { Outage::Orderly };
                        decoder.outage(series.resume_point(), outage, Time(0))?;
                    }
                    gap_since = None;
                }
                Reached::Gap(gap) if gap_since.get_or_insert_with(Instant::now).elapsed() >= GAP_TIMEOUT => {
                    series = self.cross(gap)?;
                    gap_since = None;
                    decoder.start(series.resume_point(), self.shared.options.patterns.clone(), true)?;
                }
                Reached::Gap(_) | Reached::End => {
                    if let Ok(request) = self.requests.recv_timeout(LOOK_EVERY) {
                        self.request = self.request.max(request);
                        self.probe()?;
                    }
                }
            }
            if !self.requests.is_empty() || self.probed.elapsed() >= PROBE_EVERY {
                self.probe()?;
            }
        }
    }

    fn cross(&self, gap: Gap) -> Result<FileSeries> {
        if self.shared.options.on_gap == OnGap::Fail {
            let hint = "Add the missing binlog files and call mysql_cdc.resume(). To continue without them, first set \
                the source's option on_gap to 'heal'.";
            return Err(Error::new(ErrorCode::Gap, "changes are missing from the binlog", gap.cause, hint));
        }
        let (series, time) = FileSeries::after_gap(&self.folder, &gap, &self.server)?;
        self.shared.send(
            self.out,
            StreamMessage::Lost { cause: gap.cause, resume_point: series.resume_point().clone(), time },
        )?;
        Ok(series)
    }

    /// The worker holds commit times to the last probe's clock, so it must hear of a later one before the commit.
    fn cover(&mut self, time: Time) -> Result<()> {
        if time > self.horizon.time {
            self.horizon.time = time;
            self.probe()?;
        }
        Ok(())
    }

    fn probe(&mut self) -> Result<()> {
        self.request = self.requests.try_iter().fold(self.request, u64::max);
        let asked = Instant::now();
        self.horizon.look()?;
        let time = self.horizon.time;
        let position = self.horizon.position.clone();
        let probe = Probe { time, position, server: self.server.clone(), clock_ahead: None, has_filter: false };
        self.shared.send(
            self.probe_messages,
            ProbeMessage::Probe { probe, logging: Logging::default(), asked, request: self.request },
        )?;
        self.until_taken(self.probe_messages)?;
        self.probed = Instant::now();
        Ok(())
    }

    fn until_taken<T>(&self, queue: &Sender<T>) -> Result<()> {
        while !queue.is_empty() {
            self.shared.cancel.check()?;
            thread::sleep(WORKER_POLL);
        }
        Ok(())
    }
}
