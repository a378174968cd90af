//! Postgres's own catalogues.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr;

use model::error::{Error, ErrorCode};
use pgrx::pg_sys::{self, Oid};

use super::datum::content_of;
use super::{c_string, items, pg_string, rust_string};
use crate::fault::Reportable;

pub type Pairs = Vec<(String, String)>;

/// Options as the catalogues hold them, `name=value`.
pub fn split(options: &[String]) -> Pairs {
    options
        .iter()
        .filter_map(|option| option.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

pub fn is_utf8() -> bool {
    // SAFETY: has no precondition.
    unsafe { pg_sys::GetDatabaseEncoding() == pg_sys::pg_enc::PG_UTF8 as i32 }
}

pub fn has_extension() -> bool {
    // SAFETY: within a transaction.
    unsafe { pg_sys::get_extension_oid(c"mysql_cdc".as_ptr(), true) != Oid::INVALID }
}

/// Raises an error unless the installed SQL is of this library's version, or its own script is running. It guards every
/// use of the stored tables, whose columns the library knows by number.
pub fn require_own_version() {
    thread_local! {
        static CHECKED: Cell<pg_sys::TimestampTz> = const { Cell::new(0) };
    }
    const OWN: &str = env!("CARGO_PKG_VERSION");
    // SAFETY: within a transaction. The version is copied before the scan ends.
    let (statement, installed) = unsafe {
        let statement = pg_sys::GetCurrentStatementStartTimestamp();
        if CHECKED.get() == statement || pg_sys::creating_extension {
            return;
        }
        let table = pg_sys::table_open(pg_sys::ExtensionRelationId, pg_sys::AccessShareLock as i32);
        let (scan, mut installed) = (pg_sys::table_beginscan_catalog(table, 0, ptr::null_mut()), None);
        while let Some(tuple) = pg_sys::heap_getnext(scan, pg_sys::ScanDirection::ForwardScanDirection).as_mut() {
            let extension = &*pg_sys::GETSTRUCT(tuple).cast::<pg_sys::FormData_pg_extension>();
            if CStr::from_ptr(extension.extname.data.as_ptr()) == c"mysql_cdc" {
                let column = pg_sys::Anum_pg_extension_extversion as i32;
                let version = pg_sys::heap_getattr(tuple, column, (*table).rd_att, &mut false);
                installed = Some(String::from_utf8_lossy(&content_of(version)).into_owned());
            }
        }
        pg_sys::heap_endscan(scan);
        pg_sys::table_close(table, pg_sys::AccessShareLock as i32);
        (statement, installed)
    };
    if let Some(installed) = installed.filter(|installed| installed != OWN) {
        Error::new(
            ErrorCode::Refused,
            format!(
                "mysql_cdc {installed} is installed, and its library is {OWN}: run ALTER EXTENSION mysql_cdc UPDATE"
            ),
            "Until the two agree, no history is read or written.",
            "If the library is the older one, restart Postgres to load the new one. Capture then goes on by itself.",
        )
        .raise();
    }
    CHECKED.set(statement);
}

pub fn has_role(role: &CStr) -> bool {
    is_member(super::process::current_role().into(), role)
}

pub fn is_member(member: Oid, role: &CStr) -> bool {
    // SAFETY: within a transaction.
    unsafe { pg_sys::has_privs_of_role(member, pg_sys::get_role_oid(role.as_ptr(), false)) }
}

/// Those that take connections and are no templates.
pub fn databases() -> Vec<u32> {
    let mut found = Vec::new();
    // SAFETY: the rows of `pg_database` start with this struct.
    unsafe {
        let table = pg_sys::table_open(pg_sys::DatabaseRelationId, pg_sys::AccessShareLock as i32);
        let scan = pg_sys::table_beginscan_catalog(table, 0, ptr::null_mut());
        while let Some(tuple) = pg_sys::heap_getnext(scan, pg_sys::ScanDirection::ForwardScanDirection).as_mut() {
            let database = &*pg_sys::GETSTRUCT(tuple).cast::<pg_sys::FormData_pg_database>();
            // A limit of -2 marks one whose DROP was interrupted.
            if database.datallowconn && !database.datistemplate && database.datconnlimit != -2 {
                found.push(database.oid.into());
            }
        }
        pg_sys::heap_endscan(scan);
        pg_sys::table_close(table, pg_sys::AccessShareLock as i32);
    }
    found
}

/// Whether a `DROP DATABASE`, or a rename or copy of this one, is waiting for its sessions to leave.
pub fn is_database_wanted() -> bool {
    // SAFETY: within a transaction, at whose end the lock is released.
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
        let held = pg_sys::LockAcquire(&tag, mode, false, true) != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL;
        !(held && pg_sys::LockRelease(&tag, mode, false))
    }
}

/// # Safety
/// `options` is a list of `DefElem`.
pub(super) unsafe fn pairs(options: *mut pg_sys::List) -> Pairs {
    unsafe {
        let pair =
            |option: *mut pg_sys::DefElem| (rust_string((*option).defname), rust_string(pg_sys::defGetString(option)));
        items(options).into_iter().map(pair).collect()
    }
}

pub fn server_exists(name: &str) -> bool {
    // SAFETY: within a transaction.
    unsafe { pg_sys::get_foreign_server_oid(c_string(name).as_ptr(), true) != Oid::INVALID }
}

/// The options of a server and of its owner's mapping. `None` unless the caller has the owner's rights.
pub fn server_options(name: &str) -> Option<Pairs> {
    // SAFETY: each call raises an error where it would return null.
    unsafe {
        let server = &*pg_sys::GetForeignServerByName(c_string(name).as_ptr(), false);
        pg_sys::has_privs_of_role(pg_sys::GetUserId(), server.owner).then(|| {
            [pairs(server.options), pairs((*pg_sys::GetUserMapping(server.owner, server.serverid)).options)].concat()
        })
    }
}

/// For that role, or else the caller. It is not made through SQL text, which an error would show, password and all.
pub fn create_user_mapping(server: &str, role: Option<&str>, options: &Pairs) {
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
            options: options
                .iter()
                .map(option)
                .fold(ptr::null_mut(), |list, option| pg_sys::lappend(list, option.cast())),
        });
    }
}
