//! Functions that SQL calls: their arguments, their results, and sets of rows that stream.

use std::borrow::Cow;
use std::time::Duration;

use model::error::{Error, ErrorCode, Result};
use model::position::Time;
use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid};
use pgrx::{FromDatum, PgMemoryContexts};

use super::datum::{Cell, content_of, microseconds, time_of};
use super::rust_string;
use crate::fault::Reportable;

/// Exports each `fn(&Call) -> Result<Reply>` as `mysql_cdc_<name>`. Its declaration under `sql/` must give each
/// argument and column the type that the function takes it for.
macro_rules! export {
    ($($name:ident),+) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            use pgrx::pg_sys;

            #[unsafe(export_name = concat!("pg_finfo_mysql_cdc_", stringify!($name)))]
            extern "C" fn version() -> &'static pg_sys::Pg_finfo_record {
                &pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = concat!("mysql_cdc_", stringify!($name)))]
            unsafe extern "C-unwind" fn entry(info: pg_sys::FunctionCallInfo) -> pg_sys::Datum {
                // SAFETY: Postgres passes a valid call.
                unsafe { $crate::ffi::call::enter(info, |call| {
                    $crate::ffi::entry::before_each_call();
                    $name(call)
                }) }
            }
        };
    )+};
}
pub(crate) use export;

pub type Row = Vec<Cell<'static>>;

pub enum Reply {
    Value(Cell<'static>),
    /// Is dropped when the statement ends, however it ends, so it must own no Postgres resource.
    Rows(Box<dyn Iterator<Item = Result<Row>>>),
}

impl Reply {
    pub const VOID: Self = Self::Value(Cell::Int(0));

    pub fn rows(rows: impl IntoIterator<Item = Row> + 'static) -> Self {
        Self::Rows(Box::new(rows.into_iter().map(Ok)))
    }
}

pub struct Call(FunctionCallInfo);

/// # Safety
/// `info` is the call that Postgres is making.
pub unsafe fn enter(info: FunctionCallInfo, function: fn(&Call) -> Result<Reply>) -> Datum {
    unsafe {
        pg_sys::panic::pgrx_extern_c_guard(|| {
            if !(*(*info).flinfo).fn_retset || (*(*info).flinfo).fn_extra.is_null() {
                match function(&Call(info)).unwrap_or_else(|fault| fault.raise()) {
                    Reply::Value(cell) => return give(info, cell.datum()),
                    Reply::Rows(rows) => begin_set(info, rows),
                }
            }
            next_of_set(info)
        })
    }
}

unsafe fn give(info: FunctionCallInfo, datum: Option<Datum>) -> Datum {
    unsafe { (*info).isnull = datum.is_none() };
    datum.unwrap_or(Datum::null())
}

type Set = Box<dyn Iterator<Item = Result<Row>>>;

unsafe fn begin_set(info: FunctionCallInfo, rows: Set) {
    unsafe {
        let set = &mut *pg_sys::init_MultiFuncCall(info);
        let mut memory = PgMemoryContexts::For(set.multi_call_memory_ctx);
        set.user_fctx = memory.leak_and_drop_on_delete(rows).cast();
        memory.switch_to(|_| {
            let kind = pg_sys::get_call_result_type(info, std::ptr::null_mut(), &mut set.tuple_desc);
            if kind == pg_sys::TypeFuncClass::TYPEFUNC_COMPOSITE {
                set.tuple_desc = pg_sys::BlessTupleDesc(set.tuple_desc);
            }
        });
    }
}

unsafe fn next_of_set(info: FunctionCallInfo) -> Datum {
    unsafe {
        let set = pg_sys::per_MultiFuncCall(info);
        let result = &mut *(*info).resultinfo.cast::<pg_sys::ReturnSetInfo>();
        let Some(row) = (*(*set).user_fctx.cast::<Set>()).next() else {
            pg_sys::end_MultiFuncCall(info, set);
            result.isDone = pg_sys::ExprDoneCond::ExprEndResult;
            return give(info, None);
        };
        result.isDone = pg_sys::ExprDoneCond::ExprMultipleResult;
        let datums: Vec<_> = row.unwrap_or_else(|fault| fault.raise()).iter().map(Cell::datum).collect();
        let Some(shape) = (*set).tuple_desc.as_mut() else { return give(info, datums[0]) };
        assert_eq!(shape.natts as usize, datums.len(), "the function's declaration is of another version");
        let (mut values, mut nulls): (Vec<_>, Vec<_>) =
            datums.iter().map(|datum| (datum.unwrap_or(Datum::null()), datum.is_none())).unzip();
        let tuple = pg_sys::heap_form_tuple(shape, values.as_mut_ptr(), nulls.as_mut_ptr());
        give(info, Some(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data)))
    }
}

impl Call {
    fn argument(&self, index: usize) -> Option<Datum> {
        // SAFETY: the slice has the call's own length.
        let argument = unsafe { (*self.0).args.as_slice((*self.0).nargs as usize) }[index];
        (!argument.isnull).then_some(argument.value)
    }

    /// Of a `jsonb`, or any other variable-length argument.
    pub fn bytes(&self, index: usize) -> Option<Cow<'_, [u8]>> {
        // SAFETY: arguments outlive the call.
        self.argument(index).map(|datum| unsafe { content_of(datum) })
    }

    /// Of a `text` or a `moment`.
    pub fn text(&self, index: usize) -> Option<String> {
        self.bytes(index).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn c_string(&self, index: usize) -> Option<String> {
        // SAFETY: by the declaration.
        self.argument(index).map(|datum| unsafe { rust_string(datum.cast_mut_ptr()) })
    }

    /// Without its NULLs.
    pub fn texts(&self, index: usize) -> Option<Vec<String>> {
        // SAFETY: by the declaration.
        let texts = unsafe { Vec::<Option<String>>::from_datum(self.argument(index)?, false) }?;
        Some(texts.into_iter().flatten().collect())
    }

    pub fn bool(&self, index: usize) -> Option<bool> {
        self.argument(index).map(|datum| datum.value() as u8 != 0)
    }

    pub fn int(&self, index: usize) -> Option<i32> {
        self.argument(index).map(|datum| datum.value() as i32)
    }

    pub fn bigint(&self, index: usize) -> Option<i64> {
        self.argument(index).map(|datum| datum.value() as i64)
    }

    pub fn type_of(&self, index: usize) -> Oid {
        // SAFETY: the call has its function's information.
        unsafe { pg_sys::get_fn_expr_argtype((*self.0).flinfo, index as i32) }
    }

    pub fn time(&self, index: usize) -> Option<Time> {
        self.argument(index).map(time_of)
    }

    pub fn oid(&self, index: usize) -> Option<Oid> {
        self.argument(index).map(|datum| Oid::from(datum.value() as u32))
    }

    /// Of an `interval`; a negative one is zero.
    pub fn duration(&self, index: usize) -> Option<Duration> {
        // SAFETY: by the declaration.
        self.argument(index).map(|datum| Duration::from_micros(unsafe { microseconds(datum) }.max(0) as u64))
    }
}

pub fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| -> Error {
        Error::new(
            ErrorCode::BadArgument,
            format!("{name} must not be NULL"),
            "NULL has no meaning there.",
            "Pass a value, or leave the argument out.",
        )
    })
}
