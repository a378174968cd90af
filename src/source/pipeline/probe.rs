//! Asks MySQL for its clock and position, which is how an idle source is known to be complete up to now.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::{News, Shared};
use crate::source::client::Client;
use crate::source::{ErrorClass, SourceError};

const PROBE_EVERY: Duration = Duration::from_secs(1);
/// Where commits are logged in whole seconds, the probe before a transaction is what dates it more closely.
const PROBE_COARSE_EVERY: Duration = Duration::from_millis(100);
const CHECK_EVERY: Duration = Duration::from_secs(10);

pub(super) fn run(shared: &Shared, requests: &Receiver<u64>, news: &Sender<News>) -> Result<(), SourceError> {
    let mut client = Client::connect(&shared.options.endpoint, &shared.cancel)?;
    let (mut request, mut checked) = (0, Instant::now());
    let coarse = client.server().is_mariadb() || client.server().version < 80000;
    loop {
        request = requests.try_iter().fold(request, u64::max);
        let asked = Instant::now();
        let received = shared.received.lock().clone();
        let probe = client.probe()?;
        // After a reset the stream may sit on the deleted file, and seem to be ahead.
        if received.is_some_and(|received| probe.position < received) {
            let detail = "It now ends before what was read from it.";
            return Err(SourceError::new(ErrorClass::Unreachable, "the binlog was reset or replaced", detail, ""));
        }
        shared.send(news, News::Probe { probe, asked, request })?;
        if checked.elapsed() >= CHECK_EVERY {
            let failed = client.checks(&shared.options.filter)?.into_iter().filter(|check| check.blocks).collect();
            shared.send(news, News::Settings { failed, retention: client.retention()? })?;
            checked = Instant::now();
        }
        request = requests.recv_timeout(if coarse { PROBE_COARSE_EVERY } else { PROBE_EVERY }).unwrap_or(request);
    }
}
