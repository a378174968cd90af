//! Asks MySQL for its clock and position, which is how an idle source is known to be complete up to now.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::{News, Shared};
use crate::source::SourceError;
use crate::source::client::Client;

const PROBE_EVERY: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(10);

pub(super) fn run(shared: &Shared, requests: &Receiver<u64>, news: &Sender<News>) -> Result<(), SourceError> {
    let mut client = Client::connect(&shared.options.endpoint, &shared.cancel)?;
    let (mut request, mut checked) = (0, Instant::now());
    loop {
        request = requests.try_iter().fold(request, u64::max);
        let asked = Instant::now();
        shared.send(news, News::Probe { probe: client.probe()?, asked, request })?;
        if checked.elapsed() >= CHECK_EVERY {
            let failed = client.checks(&shared.options.filter)?.into_iter().filter(|check| check.blocks).collect();
            shared.send(news, News::Settings { failed, retention: client.retention()? })?;
            checked = Instant::now();
        }
        request = requests.recv_timeout(PROBE_EVERY).unwrap_or(request);
    }
}
