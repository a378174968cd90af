//! Background workers, waiting, threads and roles.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_int};
use std::os::fd::RawFd;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::ptr;
use std::time::{Duration, Instant};

use pgrx::pg_sys::panic::{CaughtError, ErrorReportWithLevel};
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{PgTryBuilder, pg_guard};

use super::c_string;

unsafe extern "C-unwind" {
    fn die(signal: c_int);
    fn SignalHandlerForConfigReload(signal: c_int);
}

const BOOTSTRAP_SUPERUSER: Oid = Oid::from_u32(10);

thread_local! {
    static PRELOADED: Cell<bool> = const { Cell::new(false) };
    static AT_EXIT: RefCell<Option<Box<dyn FnOnce()>>> = const { RefCell::new(None) };
}

/// Says whether Postgres is loading `shared_preload_libraries` now, and keeps the answer for [`is_preloaded`].
pub fn is_preloading() -> bool {
    // SAFETY: this only reads a flag.
    PRELOADED.set(unsafe { pg_sys::process_shared_preload_libraries_in_progress });
    PRELOADED.get()
}

/// Says whether the library was loaded through `shared_preload_libraries`.
pub fn is_preloaded() -> bool {
    PRELOADED.get()
}

/// Says whether `pg_upgrade` has started this server.
pub fn is_being_upgraded() -> bool {
    // SAFETY: this only reads a flag.
    unsafe { pg_sys::IsBinaryUpgrade }
}

/// Says whether this is a client's session on a primary, and not one of `pg_upgrade`'s.
pub fn is_ordinary_session() -> bool {
    // SAFETY: this only reads a number.
    let is_client = unsafe { pg_sys::MyBackendType } == pg_sys::BackendType::B_BACKEND;
    is_client && !is_standby() && !is_being_upgraded()
}

pub fn is_standby() -> bool {
    // SAFETY: the function has no precondition.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// Returns Postgres's own folder for temporary files, which a restart empties.
pub fn temporary_folder() -> PathBuf {
    let folder = PathBuf::from("base/pgsql_tmp");
    // If it cannot be made, the first use says why.
    _ = std::fs::create_dir(&folder);
    folder
}

/// A number from the system's own source of randomness.
pub fn random_number() -> u64 {
    let mut number = 0_u64;
    // SAFETY: the call fills as many bytes as it is told to.
    let is_filled = unsafe { pg_sys::pg_strong_random((&raw mut number).cast(), size_of::<u64>()) };
    assert!(is_filled, "the system gives no random numbers");
    number
}

pub fn pid() -> i32 {
    std::process::id() as i32
}

pub fn database() -> u32 {
    // SAFETY: this only reads a number.
    unsafe { pg_sys::MyDatabaseId }.into()
}

/// What a background process is started for.
#[derive(Clone, Copy)]
pub enum Role {
    /// Postgres starts the launcher again after a crash.
    Launcher,
    /// The launcher starts a worker again after a crash.
    Worker { database: u32, job: i32 },
}

impl Role {
    /// Packs the role into the one argument that Postgres passes to a new process. No database has the OID 0.
    fn to_argument(self) -> Datum {
        match self {
            Self::Launcher => Datum::null(),
            Self::Worker { database, job } => Datum::from(u64::from(database) << 32 | u64::from(job as u32)),
        }
    }

    fn from_argument(argument: Datum) -> Self {
        let database = (argument.value() >> 32) as u32;
        let job = argument.value() as i32;
        if database == 0 { Self::Launcher } else { Self::Worker { database, job } }
    }

    /// Describes the process to Postgres.
    fn description(self) -> pg_sys::BackgroundWorker {
        let mut worker = pg_sys::BackgroundWorker {
            bgw_flags: (pg_sys::BGWORKER_SHMEM_ACCESS | pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION) as i32,
            bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_RecoveryFinished,
            bgw_main_arg: self.to_argument(),
            ..Default::default()
        };
        let name = match self {
            Self::Launcher => {
                worker.bgw_restart_time = 1;
                "mysql_cdc launcher"
            }
            Self::Worker { .. } => {
                worker.bgw_restart_time = pg_sys::BGW_NEVER_RESTART;
                worker.bgw_notify_pid = pid();
                "mysql_cdc worker"
            }
        };
        fill_name(&mut worker.bgw_name, name);
        fill_name(&mut worker.bgw_type, name);
        fill_name(&mut worker.bgw_library_name, "mysql_cdc");
        fill_name(&mut worker.bgw_function_name, "mysql_cdc_background");
        worker
    }
}

/// Copies a name into a field that holds zeroes.
fn fill_name(field: &mut [c_char], name: &str) {
    debug_assert!(name.len() < field.len());
    for (to, byte) in field.iter_mut().zip(name.bytes()) {
        *to = byte as c_char;
    }
}

/// Sets up the signals of a new background process, and returns its role from the argument that Postgres gave it.
pub(super) fn take_role(argument: Datum) -> Role {
    // SAFETY: both handlers are Postgres's own, and only set flags.
    unsafe {
        libc::signal(libc::SIGTERM, die as *const () as usize);
        libc::signal(libc::SIGHUP, SignalHandlerForConfigReload as *const () as usize);
        pg_sys::BackgroundWorkerUnblockSignals();
    }
    Role::from_argument(argument)
}

/// Has Postgres start a process along with the server. This is possible only while the library is being preloaded.
pub fn register(role: Role) {
    // SAFETY: Postgres copies the description.
    unsafe { pg_sys::RegisterBackgroundWorker(&mut role.description()) }
}

/// A background process that this one has started. Dropping the handle does not end the process.
pub struct Child(*mut pg_sys::BackgroundWorkerHandle);

impl Child {
    /// Returns `None` if `max_worker_processes` are running already.
    pub fn spawn(role: Role) -> Option<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the handle is allocated where it outlives every transaction.
        unsafe {
            let outer = pg_sys::MemoryContextSwitchTo(pg_sys::TopMemoryContext);
            let spawned = pg_sys::RegisterDynamicBackgroundWorker(&mut role.description(), &mut handle);
            pg_sys::MemoryContextSwitchTo(outer);
            spawned.then(|| Self(handle))
        }
    }

    /// Returns `None` unless the process is running.
    pub fn pid(&self) -> Option<i32> {
        let mut pid = 0;
        // SAFETY: the handle is valid until it is dropped.
        let status = unsafe { pg_sys::GetBackgroundWorkerPid(self.0, &mut pid) };
        (status == pg_sys::BgwHandleStatus::BGWH_STARTED).then_some(pid)
    }

    pub fn has_ended(&self) -> bool {
        // SAFETY: the handle is valid until it is dropped.
        unsafe { pg_sys::GetBackgroundWorkerPid(self.0, &mut 0) == pg_sys::BgwHandleStatus::BGWH_STOPPED }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // SAFETY: Postgres allocated the handle in `spawn`, and nothing else points to it.
        unsafe { pg_sys::pfree(self.0.cast()) }
    }
}

/// Connects a background process to a database, as the bootstrap superuser. With database 0, only
/// the shared catalogues can be read.
pub fn connect(database: u32) {
    // SAFETY: this is called once, in a background worker.
    unsafe { pg_sys::BackgroundWorkerInitializeConnectionByOid(database.into(), Oid::INVALID, 0) }
}

/// Has `work` run when the process exits, while shared memory can still be used. A process may call this only once.
pub fn at_exit(work: impl FnOnce() + 'static) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(_code: c_int, _argument: Datum) {
        if let Some(work) = AT_EXIT.take() {
            work();
        }
    }
    AT_EXIT.set(Some(Box::new(work)));
    // SAFETY: the callback is a guarded function.
    unsafe { pg_sys::before_shmem_exit(Some(run), Datum::null()) }
}

/// Ends another process's [`sleep`].
pub fn wake(pid: i32) {
    // SAFETY: a process's entry is never freed, and a needless wake does no harm.
    unsafe {
        if let Some(process) = pg_sys::BackendPidGetProc(pid).as_mut() {
            pg_sys::SetLatch(&mut process.procLatch);
        }
    }
}

/// Has one of the extension's workers roll back and exit.
pub fn terminate(pid: i32) {
    // SAFETY: the call takes any numbers.
    unsafe { libc::kill(pid, libc::SIGTERM) };
}

/// Answers a cancel or a shutdown.
pub fn check_interrupts() {
    pgrx::check_for_interrupts!();
}

/// Sleeps until the process is woken, the socket has data, or the time is up. Then it answers any interrupt.
pub fn sleep(timeout: Duration, socket: Option<RawFd>) {
    let mut events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    if socket.is_some() {
        events |= pg_sys::WL_SOCKET_READABLE;
    }
    // SAFETY: the latch is this process's own.
    unsafe {
        pg_sys::WaitLatchOrSocket(
            pg_sys::MyLatch,
            events as i32,
            socket.unwrap_or(-1),
            timeout.as_millis() as _,
            pg_sys::PG_WAIT_EXTENSION,
        );
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    reload_settings_if_asked();
    check_interrupts();
}

/// A background process must do this itself after a SIGHUP. A client's backend does it between statements.
fn reload_settings_if_asked() {
    // SAFETY: the settings are reloaded only outside a transaction, as Postgres's own processes do.
    unsafe {
        let may_reload = pg_sys::MyBackendType == pg_sys::BackendType::B_BG_WORKER && !pg_sys::IsTransactionState();
        if may_reload && (&raw mut pg_sys::ConfigReloadPending).replace(0) != 0 {
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
    }
}

/// Threads that `work` starts never get a signal, as Postgres's handlers must run on the main thread.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are initialised before they are read.
    unsafe {
        let mut all = std::mem::zeroed();
        let mut before = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}

/// Returns the report of an error, wherever it was raised.
pub(super) fn report_of(error: &CaughtError) -> &ErrorReportWithLevel {
    match error {
        CaughtError::PostgresError(report) | CaughtError::ErrorReport(report) => report,
        CaughtError::RustPanic { ereport, .. } => ereport,
    }
}

/// Shows `observe` the message of any error that ends `work`, and lets the error go on.
pub fn observing_errors(work: impl FnOnce(), observe: impl Fn(&str)) {
    let observe = AssertUnwindSafe(observe);
    let on_error = move |error: CaughtError| {
        // SAFETY: the process ends with this error, and the observer may need a lock that it held.
        unsafe { pg_sys::LWLockReleaseAll() };
        (*observe)(report_of(&error).message());
        error.rethrow()
    };
    PgTryBuilder::new(AssertUnwindSafe(work)).catch_others(on_error).execute();
}

/// Runs `work` with a role's rights and these settings, and takes back any setting that it changes. This is safe for code
/// that users wrote, such as an index's expression.
pub(super) fn as_role<T>(role: Oid, settings: &[(&str, &str)], work: impl FnOnce() -> T) -> T {
    let mut user = Oid::INVALID;
    let mut context = 0;
    // SAFETY: the calls are paired, and Postgres copies the texts. After an error, the abort restores the role and the
    // settings.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(role, context | pg_sys::SECURITY_RESTRICTED_OPERATION as i32);
        let level = pg_sys::NewGUCNestLevel();
        for (name, value) in settings {
            pg_sys::set_config_option(
                c_string(name).as_ptr(),
                c_string(value).as_ptr(),
                pg_sys::GucContext::PGC_USERSET,
                pg_sys::GucSource::PGC_S_SESSION,
                pg_sys::GucAction::GUC_ACTION_SAVE,
                true,
                0,
                false,
            );
        }
        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}

/// Runs `work` as the bootstrap superuser, with a safe `search_path`. This is for the internal SQL functions that no user
/// may call, once the library has checked the caller's arguments.
pub fn as_superuser<T>(work: impl FnOnce() -> T) -> T {
    as_role(BOOTSTRAP_SUPERUSER, &[("search_path", "pg_catalog, pg_temp")], work)
}

/// Returns the role whose rights apply now.
pub fn current_role() -> u32 {
    // SAFETY: this only reads a number.
    unsafe { pg_sys::GetUserId() }.into()
}

/// Sets what `pg_stat_activity` shows for a worker.
pub fn show_activity(text: &str) {
    // SAFETY: Postgres copies the text.
    unsafe { pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, c_string(text).as_ptr()) }
}

/// Sleeps before the next look at something that has been awaited since `started`. The sleep is short at first, for a
/// caller who is about to be answered.
pub fn sleep_between_polls(started: Instant) {
    sleep((started.elapsed() / 100).clamp(Duration::from_millis(1), Duration::from_millis(20)), None);
}
