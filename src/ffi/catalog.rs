//! Postgres's own catalogues.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr;

use model::error::{Error, ErrorCode};
use pgrx::pg_sys::{self, Oid};

use super::datum::content_of;
use super::{c_string, lists, pg_string, process, rust_string};
use crate::fault::Reportable;

/// Options, each as its name and its value.
pub type OptionPairs = Vec<(String, String)>;

/// Splits options as the catalogues hold them, which is `name=value`.
pub fn split(options: &[String]) -> OptionPairs {
    options
        .iter()
        .filter_map(|option| option.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

pub fn is_utf8() -> bool {
    // SAFETY: the function has no precondition.
    unsafe { pg_sys::GetDatabaseEncoding() == pg_sys::pg_enc::PG_UTF8 as i32 }
}

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn has_extension() -> bool {
    // SAFETY: the caller is within a transaction, and the name is a valid C string.
    unsafe { pg_sys::get_extension_oid(c"mysql_cdc".as_ptr(), true) != Oid::INVALID }
}

/// Raises an error unless the installed SQL is of this library's version, or its own script is running. It guards every
/// use of the stored tables, whose columns the library knows by number.
pub fn require_own_version() {
    thread_local! {
        /// This is the start time of the last statement that passed the check.
        static CHECKED: Cell<pg_sys::TimestampTz> = const { Cell::new(0) };
    }
    // SAFETY: this only reads a number.
    let statement = unsafe { pg_sys::GetCurrentStatementStartTimestamp() };
    // SAFETY: this only reads a flag.
    if CHECKED.get() == statement || unsafe { pg_sys::creating_extension } {
        return;
    }
    if let Some(installed) = installed_version()
        && installed != OWN_VERSION
    {
        version_mismatch(&installed).raise();
    }
    CHECKED.set(statement);
}

pub fn version_mismatch(installed: &str) -> Error {
    Error::new(
        ErrorCode::Refused,
        format!(
            "mysql_cdc {installed} is installed, and its library is {OWN_VERSION}: run ALTER EXTENSION mysql_cdc UPDATE"
        ),
        "Until the two agree, no history is read or written.",
        "If the library is the older one, restart Postgres to load the new one. Capture then goes on by itself.",
    )
}

/// Says whether the installed SQL is of this library's version.
pub fn is_own_version() -> bool {
    installed_version().as_deref() == Some(OWN_VERSION)
}

fn installed_version() -> Option<String> {
    let mut installed = None;
    // SAFETY: the rows of `pg_extension` start with this struct, and their version is a text that is never NULL. It is
    // copied before the scan moves on.
    for_each_row(pg_sys::ExtensionRelationId, |row, descriptor| unsafe {
        let extension = &*pg_sys::GETSTRUCT(row).cast::<pg_sys::FormData_pg_extension>();
        if CStr::from_ptr(extension.extname.data.as_ptr()) == c"mysql_cdc" {
            let column = pg_sys::Anum_pg_extension_extversion as i32;
            let version = pg_sys::heap_getattr(row, column, descriptor, &mut false);
            installed = Some(String::from_utf8_lossy(&content_of(version)).into_owned());
        }
    });
    installed
}

/// Shows `visit` each row of a catalogue, with the catalogue's descriptor.
fn for_each_row(catalog: Oid, mut visit: impl FnMut(pg_sys::HeapTuple, pg_sys::TupleDesc)) {
    // SAFETY: the caller is within a transaction, and the table is open for as long as it is scanned.
    unsafe {
        let table = pg_sys::table_open(catalog, pg_sys::AccessShareLock as i32);
        let scan = pg_sys::table_beginscan_catalog(table, 0, ptr::null_mut());
        while let Some(row) = pg_sys::heap_getnext(scan, pg_sys::ScanDirection::ForwardScanDirection).as_mut() {
            visit(row, (*table).rd_att);
        }
        pg_sys::heap_endscan(scan);
        pg_sys::table_close(table, pg_sys::AccessShareLock as i32);
    }
}

/// Says whether the caller has the rights of a role.
pub fn has_role(role: &CStr) -> bool {
    is_member(process::current_role().into(), role)
}

/// Says whether `member` has the rights of a role.
pub fn is_member(member: Oid, role: &CStr) -> bool {
    // SAFETY: the caller is within a transaction, and the name is a valid C string.
    unsafe { pg_sys::has_privs_of_role(member, pg_sys::get_role_oid(role.as_ptr(), false)) }
}

/// Lists the databases that take connections and are no templates.
pub fn databases() -> Vec<u32> {
    // This limit on connections marks a database whose DROP was interrupted.
    const HALF_DROPPED: i32 = -2;
    let mut found = Vec::new();
    for_each_row(pg_sys::DatabaseRelationId, |row, _| {
        // SAFETY: the rows of `pg_database` start with this struct.
        let database = unsafe { &*pg_sys::GETSTRUCT(row).cast::<pg_sys::FormData_pg_database>() };
        if database.datallowconn && !database.datistemplate && database.datconnlimit != HALF_DROPPED {
            found.push(database.oid.into());
        }
    });
    found
}

/// Says whether a `DROP DATABASE`, or a rename or copy of this one, is waiting for its sessions to leave.
pub fn is_database_wanted() -> bool {
    // Such a statement holds a lock on the database meanwhile, so this tries to take one that conflicts with it.
    // SAFETY: the caller is within a transaction, and the tag is that of a shared object.
    unsafe {
        let tag = pg_sys::LOCKTAG {
            locktag_field1: 0,
            locktag_field2: pg_sys::DatabaseRelationId.into(),
            locktag_field3: pg_sys::MyDatabaseId.into(),
            locktag_field4: 0,
            locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        };
        let mode = pg_sys::RowExclusiveLock as i32;
        if pg_sys::LockAcquire(&tag, mode, false, true) == pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL {
            return true;
        }
        !pg_sys::LockRelease(&tag, mode, false)
    }
}

/// Copies a list of options.
///
/// # Safety
/// `options` is a list of `DefElem`.
pub(super) unsafe fn pairs(options: *mut pg_sys::List) -> OptionPairs {
    let mut pairs = OptionPairs::new();
    // SAFETY: the caller vouches for the list. `defGetString` raises an error where it would return null.
    unsafe {
        for option in lists::pointers::<pg_sys::DefElem>(options) {
            pairs.push((rust_string((*option).defname), rust_string(pg_sys::defGetString(option))));
        }
    }
    pairs
}

/// Takes note of what other sessions have changed in the catalogue, as taking a lock would.
pub fn accept_changes() {
    // SAFETY: the call is allowed at any time within a transaction.
    unsafe { pg_sys::AcceptInvalidationMessages() }
}

pub fn server_exists(name: &str) -> bool {
    // SAFETY: the caller is within a transaction, and the name is a valid C string.
    unsafe { pg_sys::get_foreign_server_oid(c_string(name).as_ptr(), true) != Oid::INVALID }
}

/// Creates a user mapping for that role, or else for the caller. It is not made through SQL text, which an error
/// would show, password and all.
pub fn create_user_mapping(server: &str, role: Option<&str>, options: &OptionPairs) {
    // SAFETY: the nodes are complete, and outlive the call.
    unsafe {
        let option = |(name, value): &(String, String)| {
            pg_sys::makeDefElem(pg_string(name), pg_sys::makeString(pg_string(value)).cast(), -1)
        };
        let mut user = pg_sys::RoleSpec {
            type_: pg_sys::NodeTag::T_RoleSpec,
            roletype: pg_sys::RoleSpecType::ROLESPEC_CURRENT_USER,
            ..Default::default()
        };
        if let Some(role) = role {
            user.roletype = pg_sys::RoleSpecType::ROLESPEC_CSTRING;
            user.rolename = pg_string(role);
        }
        pg_sys::CommandCounterIncrement();
        pg_sys::CreateUserMapping(&mut pg_sys::CreateUserMappingStmt {
            type_: pg_sys::NodeTag::T_CreateUserMappingStmt,
            user: &mut user,
            servername: pg_string(server),
            if_not_exists: false,
            options: lists::of_pointers(options.iter().map(option)),
        });
    }
}
