//! The settings under `mysql_cdc.`.

use std::ffi::CString;
use std::time::Duration;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_sys};

use super::c_string;

static EXACT: GucSetting<bool> = GucSetting::<bool>::new(true);
static WAIT: GucSetting<i32> = GucSetting::<i32>::new(5000);
static AS_OF: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(Some(c"latest"));
static FAIL_POINT: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(None);

pub fn define() {
    let plain = GucFlags::default;
    let exact = c"When off, a read that would be refused gives the best rows known, and a warning.";
    GucRegistry::define_bool_guc(
        c"mysql_cdc.exact",
        c"Refuses what cannot be answered exactly.",
        exact,
        &EXACT,
        GucContext::Userset,
        plain(),
    );
    let wait = c"How long a read waits for capture to reach its moment.";
    GucRegistry::define_int_guc(
        c"mysql_cdc.wait",
        wait,
        c"After that it is refused.",
        &WAIT,
        0,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_MS,
    );
    let forms = c"A time, an interval ago, a seq, a binlog position, a GTID, earliest or latest.";
    GucRegistry::define_string_guc(
        c"mysql_cdc.as_of",
        c"The moment at which foreign tables are read.",
        forms,
        &AS_OF,
        GucContext::Userset,
        plain(),
    );
    let (purpose, points) =
        (c"For tests: makes workers fail at a point of each commit.", c"before_commit or after_commit.");
    GucRegistry::define_string_guc(c"mysql_cdc.fail_point", purpose, points, &FAIL_POINT, GucContext::Sighup, plain());
    // SAFETY: a valid C string.
    unsafe { pg_sys::MarkGUCPrefixReserved(c"mysql_cdc".as_ptr()) };
}

pub fn exact() -> bool {
    EXACT.get()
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
    // SAFETY: a valid C string. An older Postgres may lack the setting.
    if unsafe { pg_sys::GetConfigOption(c_string(name).as_ptr(), true, false) }.is_null() {
        return;
    }
    let (context, source) = (pg_sys::GucContext::PGC_SUSET, pg_sys::GucSource::PGC_S_OVERRIDE);
    // SAFETY: valid C strings.
    unsafe { pg_sys::SetConfigOption(c_string(name).as_ptr(), c_string(value).as_ptr(), context, source) };
}
