//! One run of a sink: a round whenever the history has grown, each in a transaction of its own.

use std::time::{Duration, Instant};

use engine::delivery::Delivery;
use engine::query::{FixedMoment, Located, Source};
use engine::session::SessionEnd;
use model::change::Seq;
use model::error::Result;

use super::settings::Settings;
use super::sinks;
use crate::caller::parse_moment;
use crate::ffi::{catalog, process, statement, transaction};
use crate::registry::{WorkerReport, WorkerSlot, WorkerState};
use crate::storage::sink::{Sink, mark_finished};
use crate::storage::sources;

/// The worker sleeps at most this long. The source's worker also wakes it at each commit.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const PING_INTERVAL: Duration = Duration::from_secs(5);

/// Starts in the transaction that read the settings. An error of Postgres's may hold a row's values, so it is kept
/// from the log.
pub fn run(slot: WorkerSlot, settings: &Settings, is_retry: bool) -> Result<SessionEnd> {
    statement::catching(|| deliver(slot, settings, is_retry))?
}

fn deliver(slot: WorkerSlot, settings: &Settings, is_retry: bool) -> Result<SessionEnd> {
    let sink = Sink::named(&settings.name)?;
    slot.follow(sink.source);
    let stop_at = sink.options.stop_at.as_deref().map(parse_moment).transpose()?;
    let source = sources::open(sink.source)?;
    let mut pacer = DeliveryPacer::new(Duration::from_secs_f64(sink.options.frequency));
    let mut opened: Option<Box<dyn Delivery>> = None;
    let mut request: Option<PendingSync> = None;
    loop {
        transaction::begin();
        let requested = slot.requested();
        if !settings.are_current() {
            return Ok(SessionEnd::SettingsChanged);
        }
        if catalog::is_database_wanted() {
            return Ok(SessionEnd::Left);
        }
        let watermark = source.history.watermark()?.seq;
        let has_history = watermark != Seq::NONE;
        let stop = locate_stop(stop_at.as_ref(), &source, sink.start)?;
        let last = stop.unwrap_or(watermark);
        if request.is_none() && slot.served() < Some(requested) {
            request = Some(PendingSync { number: requested, seq: last });
        }
        let mut is_behind = false;
        if has_history {
            let delivery = match &mut opened {
                Some(delivery) => delivery,
                None => opened.insert(sinks::open(&sink, slot, settings, is_retry)?),
            };
            is_behind = pacer.step(&mut **delivery, last, request.is_some())?;
            let is_finished = stop.is_some() && delivery.seq() >= stop && !delivery.is_waiting();
            if is_finished {
                mark_finished(sink.id);
            }
            transaction::commit();
            slot.edit_report(|report| {
                *report = WorkerReport { state: WorkerState::Running, ..WorkerReport::default() }
            });
            if let Some(served) = request.take_if(|request| delivery.seq() >= Some(request.seq)) {
                slot.serve(served.number);
            }
            if is_finished {
                return Ok(SessionEnd::Finished);
            }
        }
        transaction::commit();
        slot.beat();
        let is_wanted = is_behind || (has_history && slot.served() < Some(slot.requested()));
        process::sleep(if is_wanted { Duration::ZERO } else { pacer.sleep_time() }, None);
    }
}

/// Returns the seq at which the sink is to stop, once the history has reached it.
fn locate_stop(stop_at: Option<&FixedMoment>, source: &Source, start: Seq) -> Result<Option<Seq>> {
    let Some(stop_at) = stop_at else { return Ok(None) };
    Ok(match stop_at.locate(&source.reopen()?)? {
        Located::At(seq) => Some(seq),
        Located::BeforeStart => Some(start),
        Located::NotReached => None,
    })
}

/// This is a request of `sync`. It is served once the sink has reached `seq`, where the history ended when it was seen.
struct PendingSync {
    number: u64,
    seq: Seq,
}

/// The pacer decides when a round or a ping is due.
struct DeliveryPacer {
    /// This is the option `frequency`.
    pause: Duration,
    /// The sink caught up at this time. It is `None` while the sink is behind.
    caught_up_at: Option<Instant>,
    last_contact: Instant,
}

impl DeliveryPacer {
    fn new(pause: Duration) -> Self {
        Self { pause, caught_up_at: None, last_contact: Instant::now() }
    }

    /// Runs a round or a ping, if one is due. It returns whether a round ran and fell short of `last`.
    fn step(&mut self, delivery: &mut dyn Delivery, last: Seq, is_urgent: bool) -> Result<bool> {
        let has_work = delivery.seq() < Some(last) || delivery.is_waiting();
        let has_paused = self.caught_up_at.is_none_or(|time| time.elapsed() >= self.pause);
        if has_work && (has_paused || is_urgent) {
            delivery.round(last)?;
            let is_behind = delivery.seq() < Some(last);
            self.caught_up_at = (!is_behind).then(Instant::now);
            self.last_contact = Instant::now();
            return Ok(is_behind);
        }
        if self.last_contact.elapsed() >= PING_INTERVAL {
            delivery.ping()?;
            self.last_contact = Instant::now();
        }
        Ok(false)
    }

    fn sleep_time(&self) -> Duration {
        let rest_of_pause = self.caught_up_at.and_then(|time| self.pause.checked_sub(time.elapsed()));
        rest_of_pause.map_or(LONGEST_SLEEP, |rest| rest.min(LONGEST_SLEEP))
    }
}
