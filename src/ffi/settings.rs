//! The settings under `mysql_cdc.`.

use std::ffi::CString;
use std::time::Duration;

use engine::history::packed::PackLimits;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_sys};

use super::c_string;

static EXACT: GucSetting<bool> = GucSetting::<bool>::new(true);
static WAIT: GucSetting<i32> = GucSetting::<i32>::new(5000);
static PACK_THREADS: GucSetting<i32> = GucSetting::<i32>::new(2);
static TINY_PACKS: GucSetting<bool> = GucSetting::<bool>::new(false);
static AS_OF: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(Some(c"latest"));
static FAIL_POINT: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(None);

/// Registers the settings with Postgres, when the library is loaded.
pub fn define() {
    GucRegistry::define_bool_guc(
        c"mysql_cdc.exact",
        c"Refuses what cannot be answered exactly.",
        c"When off, a read that would be refused gives the best rows known, and a warning.",
        &EXACT,
        GucContext::Userset,
        GucFlags::default(),
    );
    GucRegistry::define_int_guc(
        c"mysql_cdc.wait",
        c"How long a read waits for capture to reach its moment.",
        c"After that it is refused.",
        &WAIT,
        0,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_MS,
    );
    GucRegistry::define_string_guc(
        c"mysql_cdc.as_of",
        c"The moment at which foreign tables are read.",
        c"A time, an interval ago, a seq, a binlog position, a GTID, earliest or latest.",
        &AS_OF,
        GucContext::Userset,
        GucFlags::default(),
    );
    GucRegistry::define_string_guc(
        c"mysql_cdc.fail_point",
        c"For tests: makes workers fail at a point of each commit.",
        c"before_commit or after_commit.",
        &FAIL_POINT,
        GucContext::Sighup,
        GucFlags::default(),
    );
    GucRegistry::define_int_guc(
        c"mysql_cdc.pack_threads",
        c"How many threads compress a source's backlog or copy.",
        c"Each takes about 20 MB. A worker reads the setting when it connects to MySQL.",
        &PACK_THREADS,
        1,
        32,
        GucContext::Suset,
        GucFlags::default(),
    );
    GucRegistry::define_bool_guc(
        c"mysql_cdc.tiny_packs",
        c"For tests: cuts packs, blocks and index runs after a few changes.",
        c"The history is then slow and large.",
        &TINY_PACKS,
        GucContext::Suset,
        GucFlags::default(),
    );
    // SAFETY: the prefix is a valid C string.
    unsafe { pg_sys::MarkGUCPrefixReserved(c"mysql_cdc".as_ptr()) };
}

pub fn exact() -> bool {
    EXACT.get()
}

pub fn pack_limits() -> PackLimits {
    let limits = if TINY_PACKS.get() { PackLimits::TINY } else { PackLimits::USUAL };
    PackLimits { threads: PACK_THREADS.get() as usize, ..limits }
}

pub fn as_of() -> String {
    let moment = AS_OF.get().map(|moment| moment.to_string_lossy().into_owned());
    moment.filter(|moment| !moment.trim().is_empty()).unwrap_or_else(|| "latest".into())
}

pub fn fail_point() -> Option<String> {
    FAIL_POINT.get().map(|point| point.to_string_lossy().into_owned())
}

pub fn wait() -> Duration {
    Duration::from_millis(WAIT.get().max(0) as u64)
}

/// Fixes one of Postgres's settings for this process, whatever the database or role says.
pub fn force(name: &str, value: &str) {
    let name = c_string(name);
    let value = c_string(value);
    // SAFETY: both are valid C strings, and Postgres copies the value.
    unsafe {
        // An older Postgres may lack the setting.
        let exists = !pg_sys::GetConfigOption(name.as_ptr(), true, false).is_null();
        if exists {
            pg_sys::SetConfigOption(
                name.as_ptr(),
                value.as_ptr(),
                pg_sys::GucContext::PGC_SUSET,
                pg_sys::GucSource::PGC_S_OVERRIDE,
            );
        }
    }
}
