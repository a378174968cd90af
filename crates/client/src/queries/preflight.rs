//! Whether a server's settings let it be captured, and what to change where they do not.

use std::collections::BTreeSet;

use model::error::Error;
use model::pattern::Filter;

use super::{Client, Result};
use crate::denial::{self, CONNECTIONS_NEEDED, LOG_BIN_HINT};
use crate::options::BinlogFilters;
use crate::{Cancel, Endpoint};

const NAMES: &str = "include";

#[derive(Clone, Debug)]
pub struct PreflightCheck {
    pub item: String,
    pub ok: bool,
    pub found: String,
    pub wanted: String,
    /// Empty if it is `ok`.
    pub hint: String,
    /// It failed, and that rules capture out.
    pub blocks: bool,
    /// Why the server could not be asked.
    pub error: Option<Error>,
}

impl PreflightCheck {
    pub(super) fn required(item: &str, ok: bool, found: &str, wanted: &str, hint: &str) -> Self {
        let hint = if ok { "" } else { hint }.to_owned();
        Self { item: item.into(), ok, found: found.into(), wanted: wanted.into(), hint, blocks: !ok, error: None }
    }

    /// Whether a source that runs is not healthy while this fails.
    pub fn degrades(&self) -> bool {
        self.blocks || (!self.ok && self.item == NAMES)
    }

    fn advised(self) -> Self {
        Self { blocks: false, ..self }
    }
}

/// The login, and if that works, everything else.
pub fn preflight(
    endpoint: &Endpoint,
    filter: &Filter,
    binlog_filters: BinlogFilters,
    cancel: &Cancel,
) -> Vec<PreflightCheck> {
    let run = || {
        let mut client = Client::connect(endpoint, cancel)?;
        let mut checks = vec![PreflightCheck::required("login", true, &client.account()?, "accepted", "")];
        checks.extend(client.checks(filter, binlog_filters)?);
        Ok(checks)
    };
    run().unwrap_or_else(|error: Error| {
        let check = PreflightCheck::required("login", false, &error.to_string(), "accepted", &error.hint);
        vec![PreflightCheck { error: Some(error), ..check }]
    })
}

impl Client {
    /// What can drift while capture runs.
    pub fn checks(&mut self, filter: &Filter, binlog_filters: BinlogFilters) -> Result<Vec<PreflightCheck>> {
        let filter = self.adapt(filter);
        let mut databases: BTreeSet<String> = filter.named_databases().into_iter().map(str::to_owned).collect();
        databases.extend(self.databases()?);
        databases.retain(|database| filter.may_capture_in(database));

        let mut checks = self.check_variables()?;
        checks.extend(self.check_grants(&filter, &databases)?);
        checks.extend(self.check_log_filters(&databases, binlog_filters)?);
        checks.extend([self.check_replica()?, self.check_tls()?, self.check_retention()?]);
        checks.extend(self.check_connections()?);
        checks.extend(self.check_names(&filter)?);
        Ok(checks)
    }

    fn check_variables(&mut self) -> Result<Vec<PreflightCheck>> {
        let names = ["version", "log_bin", "binlog_format", "binlog_row_image", "server_id"];
        let [version, log_bin, format, image, id] = self.connection.show("GLOBAL VARIABLES", names)?;
        let recent = self.server.version >= if self.server.is_mariadb() { 100_300 } else { 50_700 };
        let setting = |name, found: &str, wanted| {
            let hint = format!(
                "Run SET GLOBAL {name} = '{wanted}', put it in MySQL's configuration too, and let the clients reconnect."
            );
            PreflightCheck::required(name, found == wanted, found, wanted, &hint)
        };
        Ok(vec![
            PreflightCheck::required(
                "version",
                recent,
                &version,
                "MySQL 5.7 or MariaDB 10.3, or later",
                "Upgrade the server.",
            ),
            PreflightCheck::required("log_bin", log_bin == "ON", &log_bin, "ON", LOG_BIN_HINT),
            setting("binlog_format", &format, "ROW"),
            setting("binlog_row_image", &image, "FULL"),
            PreflightCheck::required(
                "server_id",
                id != "0",
                &id,
                "not 0",
                "With 0, MySQL sends its binlog to nobody. Set one.",
            ),
        ])
    }

    /// `None` if the log's status cannot be read, which another check reports.
    fn check_log_filters(
        &mut self,
        databases: &BTreeSet<String>,
        policy: BinlogFilters,
    ) -> Result<Option<PreflightCheck>> {
        let status = match self.log_status() {
            Err(error) if denial::is_refusal(&error) => None,
            outcome => outcome?,
        };
        Ok(status.map(|status| {
            let (only, ignored) = (self.fold(status.text(2)), self.fold(status.text(3)));
            let lists = |list: &str, database: &str| format!(",{list},").contains(&format!(",{database},"));
            let hides = |name: &&String| if only.is_empty() { lists(&ignored, name) } else { !lists(&only, name) };
            let hidden: Vec<&String> = databases.iter().filter(hides).collect();
            let item = if only.is_empty() { "binlog_ignore_db" } else { "binlog_do_db" };
            if hidden.is_empty() && policy == BinlogFilters::Refuse && !(only.is_empty() && ignored.is_empty()) {
                let hint = format!(
                    "MySQL then leaves DDL out of the binlog by the session's default database, so a TRUNCATE of any \
                     table can go unseen. Take {item} out of its configuration and restart it. Or, if every session \
                     runs DDL in the table's own database, set the option binlog_filters to 'accept'."
                );
                return PreflightCheck::required(
                    item,
                    false,
                    "set",
                    "not set, unless binlog_filters is 'accept'",
                    &hint,
                );
            }
            let found = if hidden.is_empty() { "hides none".into() } else { format!("hides {}", some_of(&hidden)) };
            let hint = format!("Take {item} out of MySQL's configuration and restart it, or exclude those databases.");
            PreflightCheck::required(item, hidden.is_empty(), &found, "hides no included database", &hint)
        }))
    }

    fn check_replica(&mut self) -> Result<PreflightCheck> {
        let (item, logs) = self.logs_replicated()?;
        let (ok, found) = match logs {
            true => (true, "ON"),
            false if self.replication(None)?.is_running => (false, "OFF, on a replica"),
            false => (true, "OFF, but nothing is replicated"),
        };
        let hint = format!("What it replicates is not in its binlog. Turn {item} on, or capture the primary.");
        Ok(PreflightCheck::required(item, ok, found, "ON on a replica", &hint))
    }

    /// `None` if the account has no limit.
    fn check_connections(&mut self) -> Result<Option<PreflightCheck>> {
        let limit =
            self.connection.record("SELECT @@session.max_user_connections")?.number(0).filter(|limit| *limit > 0);
        Ok(limit.map(|limit| {
            let (ok, wanted) = (limit >= CONNECTIONS_NEEDED, format!("{CONNECTIONS_NEEDED} or more"));
            PreflightCheck::required(
                "max_user_connections",
                ok,
                &limit.to_string(),
                &wanted,
                &denial::connections_hint(),
            )
        }))
    }

    /// It only reports: `sslmode` was enforced at the login.
    fn check_tls(&mut self) -> Result<PreflightCheck> {
        let [version] = self.connection.show("SESSION STATUS", ["Ssl_version"])?;
        let found = if version.is_empty() { "not encrypted" } else { &version };
        Ok(PreflightCheck::required("tls", true, found, "as sslmode says", ""))
    }

    fn check_retention(&mut self) -> Result<PreflightCheck> {
        let hours = self.retention()?.map(|kept| kept.as_secs() / 3600);
        let found = match hours {
            None => "for ever".to_owned(),
            Some(0) => "under an hour".to_owned(),
            Some(1) => "1 hour".to_owned(),
            Some(hours @ ..48) => format!("{hours} hours"),
            Some(hours) => format!("{} days", hours / 24),
        };
        let hint = "An outage longer than this leaves a gap. Raise binlog_expire_logs_seconds; on Amazon RDS, \
                    CALL mysql.rds_set_configuration('binlog retention hours', 72).";
        let ok = hours.is_none_or(|hours| hours >= 24);
        Ok(PreflightCheck::required("binlog retention", ok, &found, "24 hours or more", hint).advised())
    }

    /// A database that does not exist may be made later, but is more often misspelt.
    fn check_names(&mut self, filter: &Filter) -> Result<Option<PreflightCheck>> {
        let existing = self.databases()?;
        let mut missing = filter.named_databases();
        missing.retain(|name| !existing.iter().any(|database| database == name));
        let found = format!("no database {}", some_of(&Vec::from_iter(&missing)));
        let hint = "Check the spelling and the letter case. A database that is created later is captured from then on.";
        Ok((!missing.is_empty())
            .then(|| PreflightCheck::required(NAMES, false, &found, "databases that exist", hint).advised()))
    }
}

/// The first few, for a message.
pub(super) fn some_of(names: &[impl ToString]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}
