//! One run of a sink: a round whenever the history has grown, each in a transaction of its own.

use std::rc::Rc;
use std::time::{Duration, Instant};

use model::change::Seq;
use model::error::Error;

use super::End;
use super::settings::Settings;
use crate::ffi::datum::Cell;
use crate::ffi::{catalog, process, spi, statement, transaction};
use crate::read::moment::{FixedMoment, Found};
use crate::registry::{Report, State, WorkerSlot};
use crate::sink::{self, Host};
use crate::storage::sink::Sink;

/// The source's worker wakes this one at each commit.
const NAP: Duration = Duration::from_secs(1);
const PING_EVERY: Duration = Duration::from_secs(5);

/// Starts in the transaction that read the settings. An error of Postgres's may hold a row's values, so it is kept
/// from the log.
pub fn run(seat: WorkerSlot, settings: &Settings, is_retry: bool) -> Result<End, Error> {
    statement::catching(|| deliver(seat, settings, is_retry))?
}

fn deliver(seat: WorkerSlot, settings: &Settings, is_retry: bool) -> Result<End, Error> {
    let sink = Sink::named(&settings.name)?;
    seat.follow(sink.source);
    let host = Host { pulse: Rc::new(move || seat.beat()), options: settings.pairs(), is_retry };
    let stop = sink.options.stop_at.as_deref().map(FixedMoment::parse).transpose()?;
    let (mut delivery, mut delivered, mut heard) = (None, None::<Instant>, Instant::now());
    // Each is served once the sink has reached what the history held at that time.
    let mut request: Option<(u64, Seq)> = None;
    loop {
        transaction::begin();
        let requested = seat.requested();
        if !settings.are_current() {
            return Ok(End::SettingsChanged);
        } else if catalog::is_database_wanted() {
            return Ok(End::DatabaseWanted);
        }
        let watermark = sink.source.watermark()?.seq;
        let stop = match &stop {
            Some(stop) => match stop.find(&sink.source.source()?)? {
                Found::At(seq) => Some(seq),
                Found::BeforeStart => Some(sink.start),
                Found::NotReached => None,
            },
            None => None,
        };
        let (last, mut is_behind) = (stop.unwrap_or(watermark), false);
        request = request.or((seat.served() < Some(requested)).then_some((requested, last)));
        if watermark != Seq::NONE {
            let delivery = match &mut delivery {
                Some(delivery) => delivery,
                None => delivery.insert(sink::open(sink.clone(), host.clone())?),
            };
            let has_rested = delivered.is_none_or(|time| time.elapsed().as_secs_f64() >= sink.options.frequency);
            if (delivery.seq() < Some(last) || delivery.is_waiting()) && (has_rested || request.is_some()) {
                delivery.round(last)?;
                is_behind = delivery.seq() < Some(last);
                (delivered, heard) = ((!is_behind).then(Instant::now), Instant::now());
            } else if heard.elapsed() >= PING_EVERY {
                delivery.ping()?;
                heard = Instant::now();
            }
            let is_finished = stop.is_some() && delivery.seq() >= stop && !delivery.is_waiting();
            if is_finished {
                spi::query("UPDATE mysql_cdc.sink SET finished = true WHERE id = $1", &[Cell::Int(sink.id.0)]);
            }
            transaction::commit();
            seat.edit_report(|report| *report = Report { state: State::Running, ..Report::default() });
            request
                .take_if(|(_, seq)| delivery.seq() >= Some(*seq))
                .into_iter()
                .for_each(|(number, _)| seat.serve(number));
            if is_finished {
                return Ok(End::Finished);
            }
        }
        transaction::commit();
        seat.beat();
        let rest =
            delivered.and_then(|time| Duration::from_secs_f64(sink.options.frequency).checked_sub(time.elapsed()));
        let is_wanted = is_behind || (watermark != Seq::NONE && seat.served() < Some(seat.requested()));
        process::sleep(if is_wanted { Duration::ZERO } else { rest.map_or(NAP, |rest| rest.min(NAP)) }, None);
    }
}
