//! Opens a sink of each kind. The comment of `engine::delivery` says how to add a kind.

use std::rc::Rc;

use connector::mysql_sink::{MySqlSinkSettings, MySqlTarget};
use engine::delivery::{Delivery, LogSink, SinkHost, SinkId, SinkTarget, SinkWatermark, TablePlanner};
use model::error::Result;

use super::settings::Settings;
use crate::mirror::Mirror;
use crate::mysql_sink_host;
use crate::registry::WorkerSlot;
use crate::storage::sink::{Sink, SinkKind, save_watermark};
use crate::storage::sources;

/// `is_retry` says that the last run ended in an error.
pub fn open(sink: &Sink, slot: WorkerSlot, settings: &Settings, is_retry: bool) -> Result<Box<dyn Delivery>> {
    let spec = sink.spec();
    let source = sources::open(sink.source)?;
    let host = Rc::new(WorkerSinkHost { sink: sink.id, slot });
    let target: Box<dyn SinkTarget> = match sink.kind {
        SinkKind::Log => return Ok(Box::new(LogSink::new(spec, source, host))),
        SinkKind::Mirror => Box::new(Mirror::open(sink, is_retry)?),
        SinkKind::MySql => {
            let [target_options, source_options] = &settings.pairs();
            let settings = MySqlSinkSettings { token: &sink.token, target_options, source_options };
            Box::new(MySqlTarget::open(&spec, &settings, source.clone(), mysql_sink_host::new(move || slot.beat()))?)
        }
    };
    Ok(Box::new(TablePlanner::open(spec, source, target, host)?))
}

struct WorkerSinkHost {
    sink: SinkId,
    slot: WorkerSlot,
}

impl SinkHost for WorkerSinkHost {
    fn heartbeat(&self) {
        self.slot.beat();
    }

    fn save(&self, watermark: &SinkWatermark<'_>) {
        save_watermark(self.sink, watermark);
    }

    fn log(&self, line: &str) {
        pgrx::log!("mysql_cdc: {line}");
    }
}
