//! Logging in, the preflight and the catalogue.

mod copy;

use std::net::TcpListener;
use std::time::{Duration, SystemTime};

use client::options::BinlogFilters;
use client::queries::{Client, preflight};
use client::{Cancel, Endpoint, SslMode};
use model::error::ErrorCode;
use model::listing::Listed;
use model::pattern::{Filter, split_list};
use model::schema::{TableName, Type};

use crate::{Session, sessions};

fn connect(endpoint: &Endpoint) -> Client {
    Client::connect(endpoint, &Cancel::default()).unwrap()
}

fn including(patterns: &str) -> Filter {
    Filter::new(&split_list(patterns), &[], &[]).unwrap()
}

/// A new account, named like the session's database.
fn account(session: &mut Session, grants: &[&str]) -> Endpoint {
    let user = session.database.clone();
    session.run(&format!("DROP USER IF EXISTS {user}"));
    session.run(&format!("CREATE USER {user} IDENTIFIED BY 'pa ss''Wd'"));
    grants.iter().for_each(|grant| session.run(&format!("GRANT {grant} TO {user}")));
    Endpoint { user, password: "pa ss'Wd".into(), ..session.endpoint.clone() }
}

fn failures(endpoint: &Endpoint, patterns: &str) -> Vec<(String, bool)> {
    let checks = preflight(endpoint, &including(patterns), BinlogFilters::Refuse, &Cancel::default());
    checks.into_iter().filter(|check| !check.ok).map(|check| (check.item, check.blocks)).collect()
}

#[test]
fn a_wrong_password_is_a_login_error_with_mysqls_number() {
    for session in sessions("client_login") {
        let endpoint = Endpoint { password: "hunter2".into(), ..session.endpoint };
        let error = preflight(&endpoint, &Filter::default(), BinlogFilters::Refuse, &Cancel::default())
            .remove(0)
            .error
            .unwrap();
        assert_eq!(error.code, ErrorCode::Login);
        assert!(error.detail.starts_with("MySQL error 1045 (28000)") && !format!("{error:?}").contains("hunter2"));
    }
}

#[test]
fn a_silent_peer_is_left_when_cancelled() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (endpoint, cancel) = (Endpoint { host: "127.0.0.1".into(), port, ..Endpoint::default() }, Cancel::default());
    std::thread::scope(|scope| {
        let client = scope.spawn(|| Client::connect(&endpoint, &cancel).err().unwrap().code);
        let _peer = listener.accept().unwrap();
        cancel.raise();
        assert_eq!(client.join().unwrap(), ErrorCode::Cancelled);
    });
}

#[test]
fn each_ssl_mode_checks_what_it_says() {
    for mut session in sessions("client_tls") {
        let data = String::from_utf8(session.rows("SELECT @@datadir")[0][0].clone().unwrap()).unwrap();
        let file = |name: &str| Some(format!("{data}/{name}").into());
        let base = account(&mut session, &[]);
        let class = |endpoint: &Endpoint| Client::connect(endpoint, &Cancel::default()).err().map(|error| error.code);
        let mode = |ssl_mode, ssl_root_cert| class(&Endpoint { ssl_mode, ssl_root_cert, ..base.clone() });
        assert_eq!((mode(SslMode::Disabled, None), mode(SslMode::Preferred, None)), (None, None));
        assert_eq!(mode(SslMode::VerifyCa, None), Some(ErrorCode::Login));
        if !session.flavor.starts_with("mysql8") && !session.flavor.starts_with("mysql9") {
            assert_eq!(mode(SslMode::Required, None), Some(ErrorCode::Login), "it makes no certificate of its own");
            continue;
        }
        assert_eq!(mode(SslMode::VerifyCa, file("missing.pem")), Some(ErrorCode::BadArgument));
        session.run("ALTER USER client_tls REQUIRE SSL");
        assert_eq!(mode(SslMode::Disabled, None), Some(ErrorCode::Login));
        assert_eq!((mode(SslMode::Preferred, None), mode(SslMode::Required, None)), (None, None));
        assert_eq!(mode(SslMode::VerifyCa, file("ca.pem")), None);
        assert_eq!(mode(SslMode::VerifyCa, file("client-cert.pem")), Some(ErrorCode::Login));
        assert_eq!(mode(SslMode::VerifyIdentity, file("ca.pem")), Some(ErrorCode::Login));
        session.run("ALTER USER client_tls REQUIRE X509");
        assert_eq!(class(&base), Some(ErrorCode::Login));
        assert_eq!(
            class(&Endpoint { ssl_cert: file("client-cert.pem"), ssl_key: file("client-key.pem"), ..base }),
            None
        );
    }
}

#[test]
fn a_probe_has_the_clock_and_the_end_of_the_log() {
    for mut session in sessions("client_probe") {
        let mut client = connect(&session.endpoint);
        let before = client.probe().unwrap();
        session.run("CREATE TABLE t (n INT)");
        let after = client.probe().unwrap();
        assert!(before.position < after.position && before.time < after.time && before.server == after.server);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
        assert!(now.abs_diff(Duration::from_micros(after.time.0 as u64)) < Duration::from_secs(600));
        assert!(client.free_server_id().unwrap() > 0);
        let days = client.retention().unwrap().map(|kept| kept.as_secs() / 86_400);
        assert_eq!(days, (!matches!(session.flavor.as_str(), "mysql57" | "mariadb")).then_some(30));
    }
}

#[test]
fn the_preflight_names_each_missing_grant() {
    let blocked = |items: &[&str]| items.iter().map(|item| (item.to_string(), true)).collect::<Vec<_>>();
    for mut session in sessions("client_grants") {
        session.run("CREATE TABLE a (n INT)");
        session.run("CREATE TABLE b (n INT)");
        let log = "REPLICATION SLAVE, REPLICATION CLIENT ON *.*";
        let mut failed = |grants: &[&str], patterns| failures(&account(&mut session, grants), patterns);
        assert_eq!(failed(&[log, "SELECT ON *.*"], ""), []);
        assert_eq!(failed(&[log, "SELECT ON `client\\_gr%`.*"], "client_grants.*"), []);
        assert_eq!(failed(&[log, "SELECT ON client_grants.a"], "client_grants.a"), []);
        assert_eq!(failed(&[log], "client_grants.*")[..1], blocked(&["SELECT"]));
        assert_eq!(failed(&[log], ""), blocked(&["SELECT"]));
        assert_eq!(failed(&["SELECT ON *.*"], ""), blocked(&["REPLICATION SLAVE", "REPLICATION CLIENT"]));
        assert_eq!(failed(&["SELECT, REPLICATION CLIENT ON *.*"], ""), blocked(&["REPLICATION SLAVE"]));
        let one_of_two = [log, "SELECT ON client_grants.a", "INSERT ON client_grants.b"];
        assert_eq!(failed(&one_of_two, "client_grants.*"), [("SELECT".into(), false)]);
        assert_eq!(failed(&[log, "SELECT ON *.*"], "client_misspelt.*"), [("include".into(), false)]);
    }
}

#[test]
fn grants_count_when_they_come_by_a_role() {
    for mut session in sessions("client_role").into_iter().filter(|session| session.flavor != "mysql57") {
        session.run("DROP ROLE IF EXISTS client_readers");
        session.run("CREATE ROLE client_readers");
        session.run("GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO client_readers");
        let endpoint = account(&mut session, &["client_readers"]);
        assert_eq!(failures(&endpoint, "").len(), 3, "the role is not active yet");
        let word = if session.flavor == "mariadb" { "FOR" } else { "TO" };
        session.run(&format!("SET DEFAULT ROLE client_readers {word} client_role"));
        assert_eq!(failures(&endpoint, "client_role.*"), []);
    }
}

#[test]
fn the_catalogue_has_ancestors_and_no_views() {
    let others = sessions("client_elsewhere");
    for (mut session, mut other) in sessions("client_catalog").into_iter().zip(others) {
        other.run("CREATE TABLE root (id INT PRIMARY KEY)");
        other.run("CREATE TABLE parent (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES root (id))");
        other.run("CREATE TABLE wanted (n INT NOT NULL UNIQUE)");
        other.run("CREATE TABLE unwanted (n INT UNIQUE)");
        session.run("CREATE TABLE `é'.``t` (id INT, FOREIGN KEY (id) REFERENCES client_elsewhere.parent (id))");
        session.run("CREATE VIEW v AS SELECT 1");
        let mut client = connect(&session.endpoint);
        let also = ["wanted", "gone"].map(|table| TableName::new("client_elsewhere", table));
        let listing = client.catalog(&including("client_catalog.*"), &also).unwrap();
        let names: Vec<&str> = listing.tables.iter().map(|(name, _)| name.table.as_str()).collect();
        assert_eq!(names, ["é'.`t", "parent", "root", "wanted"]);
        assert!(listing.tables.iter().all(|(_, listed)| matches!(listed.unpack(), Listed::Table(_))), "{listing:?}");
        assert!(listing.databases.contains_key("client_elsewhere") && !listing.databases.contains_key("mysql"));
        assert_eq!(client.definition(&TableName::new("client_catalog", "v")).unwrap(), None);

        let found = client.discover(&including("client_catalog.*, client_elsewhere.*wanted")).unwrap();
        let keys: Vec<_> = found.iter().map(|table| (table.name.table.as_str(), table.has_key)).collect();
        assert_eq!(keys, [("é'.`t", false), ("unwanted", false), ("wanted", true)]);
        if session.flavor == "mariadb" {
            session.run("CREATE SEQUENCE s");
            assert_eq!(client.definition(&TableName::new("client_catalog", "s")).unwrap(), Some(Listed::Sequence));
        }
        session.run("DROP DATABASE client_catalog");
    }
}

#[test]
fn labels_that_the_catalogue_hides_are_learnt_from_rows() {
    for mut session in sessions("client_labels") {
        session.run("CREATE TABLE t (e ENUM('a😀','b😢','c'), s SET('x','y😀','z😢')) CHARSET utf8mb4");
        session.run("INSERT INTO t VALUES (2, 7)");
        let listed = connect(&session.endpoint).definition(&TableName::new("client_labels", "t")).unwrap();
        let Some(Listed::Table(definition)) = listed else { panic!("{listed:?}") };
        let labels = |index: usize| match &definition.columns[index].kind {
            Type::Enum { labels, .. } | Type::Set { labels, .. } => {
                labels.iter().flatten().cloned().collect::<Vec<_>>()
            }
            other => panic!("{other:?}"),
        };
        assert_eq!(labels(0), ["b😢", "c"], "{}", session.flavor);
        assert_eq!(labels(1), ["x", "y😀", "z😢"], "{}", session.flavor);
    }
}
