//! Background workers, waiting, threads and roles.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_int};
use std::os::fd::RawFd;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::ptr;
use std::time::Duration;

use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{PgTryBuilder, pg_guard};

use super::c_string;

unsafe extern "C-unwind" {
    fn die(signal: c_int);
    fn SignalHandlerForConfigReload(signal: c_int);
}

thread_local! {
    static PRELOADED: Cell<bool> = const { Cell::new(false) };
    static AT_EXIT: RefCell<Option<Box<dyn FnOnce()>>> = const { RefCell::new(None) };
}

pub fn is_preloading() -> bool {
    // SAFETY: reads a flag.
    PRELOADED.set(unsafe { pg_sys::process_shared_preload_libraries_in_progress });
    PRELOADED.get()
}

pub fn is_preloaded() -> bool {
    PRELOADED.get()
}

pub fn is_being_upgraded() -> bool {
    // SAFETY: reads a flag.
    unsafe { pg_sys::IsBinaryUpgrade }
}

/// Whether this is a client's session on a primary, and not one of `pg_upgrade`'s.
pub fn is_ordinary_session() -> bool {
    // SAFETY: reads a number.
    let is_client = unsafe { pg_sys::MyBackendType } == pg_sys::BackendType::B_BACKEND;
    is_client && !is_standby() && !is_being_upgraded()
}

pub fn is_standby() -> bool {
    // SAFETY: has no precondition.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// Postgres's own folder for temporary files, which a restart empties.
pub fn temporary_folder() -> PathBuf {
    let folder = PathBuf::from("base/pgsql_tmp");
    // If it cannot be made, the first use says why.
    _ = std::fs::create_dir(&folder);
    folder
}

pub fn pid() -> i32 {
    std::process::id() as i32
}

pub fn database() -> u32 {
    // SAFETY: reads a number.
    unsafe { pg_sys::MyDatabaseId }.into()
}

#[derive(Clone, Copy)]
pub enum Role {
    /// Postgres starts it again after a crash.
    Launcher,
    Worker {
        database: u32,
        job: i32,
    },
}

/// The first call of a background process, with the argument that Postgres gave it.
pub(super) fn take_role(argument: Datum) -> Role {
    let (database, job) = ((argument.value() >> 32) as u32, argument.value() as i32);
    // SAFETY: both handlers are Postgres's own, and only set flags.
    unsafe {
        libc::signal(libc::SIGTERM, die as *const () as usize);
        libc::signal(libc::SIGHUP, SignalHandlerForConfigReload as *const () as usize);
        pg_sys::BackgroundWorkerUnblockSignals();
    }
    if database == 0 { Role::Launcher } else { Role::Worker { database, job } }
}

fn description(role: Role) -> pg_sys::BackgroundWorker {
    let fill = |field: &mut [c_char], text: &str| {
        field.iter_mut().zip(text.bytes()).for_each(|(to, byte)| *to = byte as c_char)
    };
    let mut worker = pg_sys::BackgroundWorker {
        bgw_flags: (pg_sys::BGWORKER_SHMEM_ACCESS | pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION) as i32,
        bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_RecoveryFinished,
        bgw_restart_time: 1,
        ..Default::default()
    };
    let mut kind = "mysql_cdc launcher";
    if let Role::Worker { database, job } = role {
        worker.bgw_main_arg = Datum::from(u64::from(database) << 32 | u64::from(job as u32));
        (kind, worker.bgw_restart_time, worker.bgw_notify_pid) = ("mysql_cdc worker", pg_sys::BGW_NEVER_RESTART, pid());
    }
    fill(&mut worker.bgw_name, kind);
    fill(&mut worker.bgw_type, kind);
    fill(&mut worker.bgw_library_name, "mysql_cdc");
    fill(&mut worker.bgw_function_name, "mysql_cdc_background");
    worker
}

/// While the library is being preloaded.
pub fn register(role: Role) {
    // SAFETY: Postgres copies the description.
    unsafe { pg_sys::RegisterBackgroundWorker(&mut description(role)) }
}

pub struct Child(*mut pg_sys::BackgroundWorkerHandle);

impl Child {
    /// `None` if `max_worker_processes` are running already.
    pub fn spawn(role: Role) -> Option<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the handle is allocated where it outlives every transaction.
        unsafe {
            let outer = pg_sys::MemoryContextSwitchTo(pg_sys::TopMemoryContext);
            let spawned = pg_sys::RegisterDynamicBackgroundWorker(&mut description(role), &mut handle);
            pg_sys::MemoryContextSwitchTo(outer);
            spawned.then(|| Self(handle))
        }
    }

    pub fn has_ended(&self) -> bool {
        // SAFETY: the handle is valid until it is dropped.
        unsafe { pg_sys::GetBackgroundWorkerPid(self.0, &mut 0) == pg_sys::BgwHandleStatus::BGWH_STOPPED }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // SAFETY: allocated in `spawn`.
        unsafe { pg_sys::pfree(self.0.cast()) }
    }
}

/// As the bootstrap superuser. With database 0, only the shared catalogues can be read.
pub fn connect(database: u32) {
    // SAFETY: called once, in a background worker.
    unsafe { pg_sys::BackgroundWorkerInitializeConnectionByOid(database.into(), Oid::INVALID, 0) }
}

pub fn at_exit(work: impl FnOnce() + 'static) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(_code: c_int, _argument: Datum) {
        AT_EXIT.take().into_iter().for_each(|work| work());
    }
    AT_EXIT.set(Some(Box::new(work)));
    // SAFETY: the callback is a guarded function.
    unsafe { pg_sys::before_shmem_exit(Some(run), Datum::null()) }
}

pub fn wake(pid: i32) {
    // SAFETY: a process's entry is never freed, and a needless wake does no harm.
    unsafe {
        pg_sys::BackendPidGetProc(pid).as_mut().into_iter().for_each(|process| pg_sys::SetLatch(&mut process.procLatch))
    }
}

/// Answers a cancel or a shutdown.
pub fn check_interrupts() {
    pgrx::check_for_interrupts!();
}

/// Until the process is woken, the socket has data, or the time is up.
pub fn sleep(timeout: Duration, socket: Option<RawFd>) {
    let events = pg_sys::WL_LATCH_SET
        | pg_sys::WL_TIMEOUT
        | pg_sys::WL_EXIT_ON_PM_DEATH
        | socket.map_or(0, |_| pg_sys::WL_SOCKET_READABLE);
    // SAFETY: the latch is this process's own. A backend reloads its settings by itself, between statements.
    unsafe {
        pg_sys::WaitLatchOrSocket(
            pg_sys::MyLatch,
            events as i32,
            socket.unwrap_or(-1),
            timeout.as_millis() as _,
            pg_sys::PG_WAIT_EXTENSION,
        );
        pg_sys::ResetLatch(pg_sys::MyLatch);
        if pg_sys::MyBackendType == pg_sys::BackendType::B_BG_WORKER
            && !pg_sys::IsTransactionState()
            && (&raw mut pg_sys::ConfigReloadPending).replace(0) != 0
        {
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
    }
    check_interrupts();
}

/// Threads that `work` starts never get a signal, as Postgres's handlers must run on the main thread.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are initialised before they are read.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}

/// Shows `observe` the message of any error that ends `work`, and lets the error go on.
pub fn observing_errors(work: impl FnOnce(), observe: impl Fn(&str)) {
    let observe = AssertUnwindSafe(observe);
    let on_error = move |error: CaughtError| {
        let (CaughtError::PostgresError(report)
        | CaughtError::ErrorReport(report)
        | CaughtError::RustPanic { ereport: report, .. }) = &error;
        // SAFETY: the process ends with this error, and the observer may need a lock that it held.
        unsafe { pg_sys::LWLockReleaseAll() };
        (*observe)(report.message());
        error.rethrow()
    };
    PgTryBuilder::new(AssertUnwindSafe(work)).catch_others(on_error).execute();
}

/// For code that users wrote, such as an index's expression. An abort restores the role.
pub(super) fn as_role(role: Oid, work: impl FnOnce()) {
    let (mut user, mut context) = (Oid::INVALID, 0);
    // SAFETY: the calls are paired.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(role, context | pg_sys::SECURITY_RESTRICTED_OPERATION as i32);
        let level = pg_sys::NewGUCNestLevel();
        work();
        pg_sys::AtEOXact_GUC(false, level);
        pg_sys::SetUserIdAndSecContext(user, context);
    }
}

/// For the internal SQL functions that no user may call, once the library has checked the caller's arguments.
pub fn as_superuser<T: Default>(work: impl FnOnce() -> T) -> T {
    const BOOTSTRAP_SUPERUSER: u32 = 10;
    let mut result = T::default();
    as_role(BOOTSTRAP_SUPERUSER.into(), || {
        // SAFETY: valid C strings. `as_role` restores the setting.
        unsafe {
            let (context, source) = (pg_sys::GucContext::PGC_USERSET, pg_sys::GucSource::PGC_S_SESSION);
            let (name, value) = (c"search_path".as_ptr(), c"pg_catalog, pg_temp".as_ptr());
            pg_sys::set_config_option(name, value, context, source, pg_sys::GucAction::GUC_ACTION_SAVE, true, 0, false);
        }
        result = work();
    });
    result
}

/// The role whose rights apply now.
pub fn current_role() -> u32 {
    // SAFETY: reads a number.
    unsafe { pg_sys::GetUserId() }.into()
}

/// What `pg_stat_activity` shows for a worker.
pub fn show_activity(text: &str) {
    // SAFETY: Postgres copies the text.
    unsafe { pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, c_string(text).as_ptr()) }
}
