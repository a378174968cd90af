//! Makes, starts and stops the private Postgres.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::time::sleep;

use super::account::PostgresAccount;
use super::folder::{DataFolder, PORT, short_path, socket_in};
use super::installation::PostgresInstallation;
use super::tuning;
use crate::failure::{CommandError, Outcome};
use crate::output::note;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// After a postmaster was killed, another cannot start until its workers have noticed and ended.
const START_TIMEOUT: Duration = Duration::from_secs(5);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
const SHOWN_LOG_LINES: usize = 8;

/// Dropping it stops Postgres cleanly.
pub struct PrivatePostgres {
    folder: DataFolder,
    postmaster: Child,
    _lock: File,
}

impl PrivatePostgres {
    /// Returns once it accepts connections.
    pub async fn start(folder: &DataFolder) -> Outcome<Self> {
        let installation = PostgresInstallation::find(folder.version().as_deref())?;
        let lock = folder.lock()?;
        let account = PostgresAccount::of(&folder.cluster())?;
        if !folder.cluster().exists() {
            note(format!("Making a private Postgres in {}.", folder.path.display()));
            create(folder, &installation, account)?;
        }
        let cluster = short_path(&folder.cluster())?;
        stop_orphan(&cluster).await?;

        _ = fs::rename(folder.log(), folder.log().with_extension("log.1"));
        let launch = || launch(folder, &installation, account, &cluster);
        let mut server = Self { folder: folder.clone(), postmaster: launch()?, _lock: lock };
        let started = Instant::now();
        while !server.is_ready() {
            if server.has_ended() {
                if started.elapsed() > START_TIMEOUT {
                    return Err(server.failure("the private Postgres did not start"));
                }
                sleep(Duration::from_secs(1)).await;
                server.postmaster = launch()?;
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(server)
    }

    /// Waits until Postgres ends unasked, and returns the error to report then.
    pub async fn ended(&mut self) -> CommandError {
        while !self.has_ended() {
            sleep(Duration::from_millis(500)).await;
        }
        self.failure("the private Postgres has stopped")
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.postmaster.try_wait(), Ok(None))
    }

    fn is_ready(&self) -> bool {
        PidFile::read(&self.folder.cluster()).is_some_and(|file| file.is_ready && file.pid == pid_of(&self.postmaster))
    }

    fn failure(&self, message: &str) -> CommandError {
        let log = fs::read(self.folder.log()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let last_lines = lines[lines.len().saturating_sub(SHOWN_LOG_LINES)..].join("\n");
        let hint = format!("See {}. Then run mysql-cdc up again.", self.folder.log().display());
        CommandError::new(message).detail(last_lines).hint(hint)
    }
}

impl Drop for PrivatePostgres {
    fn drop(&mut self) {
        // SIGINT asks for the fast shutdown, which ends the sessions and writes a checkpoint.
        if !self.has_ended() && kill(pid_of(&self.postmaster), Signal::SIGINT).is_ok() {
            _ = self.postmaster.wait();
        }
    }
}

fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// What `postmaster.pid` says.
struct PidFile {
    pid: Pid,
    is_ready: bool,
}

impl PidFile {
    fn path(cluster: &Path) -> PathBuf {
        cluster.join("postmaster.pid")
    }

    fn read(cluster: &Path) -> Option<Self> {
        let text = fs::read_to_string(Self::path(cluster)).ok()?;
        let pid = text.lines().next()?.parse().ok().filter(|pid| *pid > 0)?;
        Some(Self { pid: Pid::from_raw(pid), is_ready: text.lines().nth(7).is_some_and(|line| line.trim() == "ready") })
    }
}

/// The cluster gets its name only once it is whole, so an interrupted run leaves nothing that the next would trust.
fn create(folder: &DataFolder, installation: &PostgresInstallation, account: PostgresAccount) -> Outcome {
    let unfinished = folder.cluster().with_extension("new");
    let cannot_make = || CommandError::doing(format!("make {}", folder.cluster().display()));
    _ = fs::remove_dir_all(&unfinished);
    DirBuilder::new().mode(0o700).create(&unfinished).map_err(cannot_make())?;
    account.take_over(&unfinished).map_err(cannot_make())?;

    let program = installation.program("initdb");
    let mut initdb = account.command(&program);
    initdb.args(["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--data-checksums"]);
    initdb.arg(short_path(&unfinished)?);
    let done = initdb.output().map_err(CommandError::doing(format!("run {}", program.display())))?;
    if !done.status.success() {
        return Err(CommandError::new("initdb failed").detail(String::from_utf8_lossy(&done.stderr).trim()));
    }
    let mut conf = OpenOptions::new().append(true).open(unfinished.join("postgresql.conf")).map_err(cannot_make())?;
    conf.write_all(tuning::settings().as_bytes()).and_then(|()| conf.sync_all()).map_err(cannot_make())?;
    fs::rename(&unfinished, folder.cluster()).map_err(cannot_make())
}

/// Stops a Postgres that outlived an `up` which was killed. Only an answer on its socket proves that the number in the
/// file is still that of Postgres.
async fn stop_orphan(cluster: &Path) -> Outcome {
    let Some(orphan) = PidFile::read(cluster).filter(|_| UnixStream::connect(socket_in(cluster)).is_ok()) else {
        return Ok(());
    };
    note("Restarting the Postgres that an earlier run left behind.");
    kill(orphan.pid, Signal::SIGINT).map_err(CommandError::doing(format!("stop process {}", orphan.pid)))?;
    let asked = Instant::now();
    while PidFile::path(cluster).exists() && asked.elapsed() < STOP_TIMEOUT {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

fn launch(
    folder: &DataFolder,
    installation: &PostgresInstallation,
    account: PostgresAccount,
    cluster: &Path,
) -> Outcome<Child> {
    let log = OpenOptions::new().create(true).append(true).mode(0o600).open(folder.log());
    let log = log.map_err(CommandError::doing(format!("write {}", folder.log().display())))?;
    let program = installation.program("postgres");
    let mut postgres = account.command(&program);
    postgres.arg("-D").arg(cluster).arg("-k").arg(cluster).args(["-p", &PORT.to_string()]);
    postgres.args(["-c", "listen_addresses=", "-c", "shared_preload_libraries=mysql_cdc"]);
    // In a group of its own, it does not get the terminal's Ctrl-C, and so is stopped in order.
    postgres.process_group(0).stdout(std::process::Stdio::null()).stderr(log);
    postgres.spawn().map_err(CommandError::doing(format!("run {}", program.display())))
}
