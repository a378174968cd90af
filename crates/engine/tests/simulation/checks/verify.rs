//! A call of `verify`, as the extension makes it: it syncs, hands in its request, and waits for the findings.

use engine::capture::Findings;
use engine::session::VerifyRequest;
use fastrand::Rng;

use super::knowledge::Knowledge;
use crate::capture::host::UserRequests;
use crate::mysql::database::{DATABASE, ModelTable, TABLE_NAMES};
use crate::mysql::server::ModelServer;

pub struct VerifyCall {
    request: VerifyRequest,
    called_at: usize,
    /// The request is handed in once this sync is served.
    awaited_sync: Option<u64>,
}

impl VerifyCall {
    /// Any earlier call is cancelled.
    pub fn begin(server: &ModelServer, requests: &mut UserRequests, tables: Option<Vec<String>>, repair: bool) -> Self {
        trace!("verify {tables:?}, repair {repair}");
        requests.verify_request = None;
        requests.verify_response = None;
        let sync = requests.request();
        Self { request: VerifyRequest { id: sync, tables, repair }, called_at: server.now(), awaited_sync: Some(sync) }
    }

    pub fn any_tables(dice: &mut Rng) -> Option<Vec<String>> {
        let has_choice = dice.bool();
        let chosen = TABLE_NAMES.into_iter().filter(|_| dice.bool());
        has_choice.then(|| chosen.map(whole_name).collect())
    }

    /// Goes on if the worker has done its part. Returns the findings once they are there.
    pub fn poll(&mut self, requests: &mut UserRequests) -> Option<Vec<Findings>> {
        if self.awaited_sync.take_if(|sync| *sync <= requests.served).is_some() {
            requests.verify_request = Some(self.request.clone());
            requests.request();
        }
        let response = requests.verify_response.take().filter(|response| response.id == self.request.id)?;
        requests.verify_request = None;
        Some(response.findings)
    }

    /// Each chosen table must be reported once, and with a difference only if it has had an unlogged change.
    pub fn check(&self, findings: &[Findings], server: &ModelServer, knowledge: &mut Knowledge) {
        trace!("verify found {findings:?}");
        let is_undisturbed = |table: &&ModelTable| table.defined_at <= self.called_at;
        for table in server.last().database.tables().filter(is_undisturbed) {
            let name = whole_name(table.name);
            let is_chosen = self.request.tables.as_ref().is_none_or(|chosen| chosen.contains(&name));
            let reports = Vec::from_iter(findings.iter().filter(|found| found.table_name == name));
            assert_eq!(reports.len(), usize::from(is_chosen), "the reports of {name} in {findings:?}");
            let Some(report) = reports.first().filter(|report| report.error.is_none()) else { continue };

            let has_unlogged = knowledge.unlogged.iter().any(|change| change.table == table.number);
            let may_differ = has_unlogged || knowledge.is_suspect(server, table.number, server.now());
            assert!(may_differ || differences(report) == 0, "verify raised a false alarm: {report:?}");

            for change in &mut knowledge.unlogged {
                if change.table == table.number && change.moment <= self.called_at {
                    change.compared_at.get_or_insert(server.now());
                    if self.request.repair {
                        change.repaired_at.get_or_insert(server.now());
                    }
                }
            }
        }
    }
}

pub fn differences(findings: &Findings) -> usize {
    (findings.missing + findings.extra + findings.different) as usize
}

fn whole_name(table: &str) -> String {
    format!("{DATABASE}.{table}")
}
