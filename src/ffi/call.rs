//! Functions that SQL calls: their arguments, their results, and sets of rows that stream.
//!
//! [`export!`] makes a plain Rust function callable from SQL. Each parameter is read by its type's [`Argument`]
//! implementation, and the result is a [`Reply`].

use std::time::Duration;

use model::error::{Error, ErrorCode, Result};
use model::position::Time;
use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid};
use pgrx::{Array, FromDatum, PgMemoryContexts};

use super::datum::{Cell, content_of, microseconds, time_of};
use super::rust_string;
use crate::fault::Reportable;

/// Exports functions under the symbols `mysql_cdc_<name>`. Each is listed with the names of its SQL arguments, in order:
///
/// ```ignore
/// export!(sync(source, timeout));
///
/// fn sync(source: Option<String>, timeout: Option<Duration>) -> Result<Reply> { … }
/// ```
///
/// The function's declaration under `sql/` must give each argument and each column the type that the function takes it
/// for. Nothing checks that, and the `unsafe` code of this module relies on it.
///
/// The arguments are read from left to right before the function runs, and reading one can fail. So a function whose
/// statement may hold a password takes only `Option`s of this module's types, which cannot fail, and calls
/// `log::hide_statement()` first and [`required`] afterwards.
macro_rules! export {
    ($($name:ident($($argument:ident),* $(,)?)),+ $(,)?) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            use pgrx::pg_sys;

            #[unsafe(export_name = concat!("pg_finfo_mysql_cdc_", stringify!($name)))]
            extern "C" fn calling_convention() -> &'static pg_sys::Pg_finfo_record {
                &pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = concat!("mysql_cdc_", stringify!($name)))]
            unsafe extern "C-unwind" fn entry_point(info: pg_sys::FunctionCallInfo) -> pg_sys::Datum {
                let function = |_arguments: &mut $crate::ffi::call::Arguments| {
                    $crate::ffi::entry::before_each_call();
                    $name($(_arguments.read(stringify!($argument))?),*)
                };
                // SAFETY: Postgres passes the call that it is making.
                unsafe { $crate::ffi::call::enter(info, function) }
            }
        };
    )+};
}
pub(crate) use export;

pub type Row = Vec<Cell<'static>>;

type RowStream = Box<dyn Iterator<Item = Result<Row>>>;

/// What a function returns to SQL.
pub enum Reply {
    Value(Cell<'static>),
    /// The rows of a function that returns a set. The iterator is dropped when the statement ends, however it ends, so
    /// it must own no Postgres resource.
    Rows(RowStream),
}

impl Reply {
    pub const VOID: Self = Self::Value(Cell::Int(0));

    /// Calls `next` for each row, until it gives none.
    pub fn stream(mut next: impl FnMut() -> Result<Option<Row>> + 'static) -> Self {
        Self::Rows(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    /// A set of texts, such as the statements of a script.
    pub fn texts(texts: impl Iterator<Item = Result<String>> + 'static) -> Self {
        Self::Rows(Box::new(texts.map(|text| Ok(vec![Cell::text(text?)]))))
    }

    /// A set of rows, none of which can fail.
    pub fn rows(rows: impl IntoIterator<Item = Row> + 'static) -> Self {
        Self::Rows(Box::new(rows.into_iter().map(Ok)))
    }
}

/// Answers one call from Postgres. Postgres calls a function that returns a set once for each row: the first call runs
/// `function`, and every call takes the next row from the iterator that it returned.
///
/// # Safety
/// `info` is the call that Postgres is making.
pub unsafe fn enter(info: FunctionCallInfo, function: fn(&mut Arguments) -> Result<Reply>) -> Datum {
    // SAFETY: `info` is valid, and has the function's lookup information. Only `begin_set` fills `fn_extra`, so a set
    // has begun whenever `next_of_set` is reached. The guard turns a panic into a Postgres error.
    unsafe {
        pg_sys::panic::pgrx_extern_c_guard(|| {
            let lookup = (*info).flinfo;
            let has_set_begun = (*lookup).fn_retset && !(*lookup).fn_extra.is_null();
            if !has_set_begun {
                match function(&mut Arguments { info, next_index: 0 }) {
                    Ok(Reply::Value(cell)) => return return_datum(info, cell.datum()),
                    Ok(Reply::Rows(rows)) => begin_set(info, rows),
                    Err(error) => error.raise(),
                }
            }
            next_of_set(info)
        })
    }
}

/// Makes `datum` the result of the call, where `None` is NULL.
///
/// # Safety
/// `info` is the call that Postgres is making.
unsafe fn return_datum(info: FunctionCallInfo, datum: Option<Datum>) -> Datum {
    // SAFETY: the caller vouches for `info`.
    unsafe { (*info).isnull = datum.is_none() };
    datum.unwrap_or(Datum::null())
}

/// Keeps the rows, and their descriptor if they have several columns, for the calls that follow.
///
/// # Safety
/// `info` is the first call of a function that returns a set.
unsafe fn begin_set(info: FunctionCallInfo, rows: RowStream) {
    // SAFETY: the rows and the descriptor live in the set's memory context, which lasts as long as the set.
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

/// Returns the next row of the set, or ends the set.
///
/// # Safety
/// `info` is a call for whose set [`begin_set`] has run.
unsafe fn next_of_set(info: FunctionCallInfo) -> Datum {
    // SAFETY: `init_MultiFuncCall` has checked that `resultinfo` is a `ReturnSetInfo`, and `begin_set` has put a
    // `RowStream` in `user_fctx`. The assertion makes sure that there is a value for each column of the tuple.
    unsafe {
        let set = pg_sys::per_MultiFuncCall(info);
        let result = &mut *(*info).resultinfo.cast::<pg_sys::ReturnSetInfo>();
        let rows = &mut *(*set).user_fctx.cast::<RowStream>();
        let Some(row) = rows.next() else {
            pg_sys::end_MultiFuncCall(info, set);
            result.isDone = pg_sys::ExprDoneCond::ExprEndResult;
            return return_datum(info, None);
        };
        result.isDone = pg_sys::ExprDoneCond::ExprMultipleResult;
        let row = row.unwrap_or_else(|error| error.raise());
        let datums: Vec<_> = row.iter().map(Cell::datum).collect();
        drop(row);
        let Some(descriptor) = (*set).tuple_desc.as_mut() else {
            // A set of plain values has no descriptor.
            return return_datum(info, datums[0]);
        };
        assert_eq!(descriptor.natts as usize, datums.len(), "the function's declaration is of another version");
        let mut values: Vec<_> = datums.iter().map(|datum| datum.unwrap_or(Datum::null())).collect();
        let mut nulls: Vec<_> = datums.iter().map(Option::is_none).collect();
        let tuple = pg_sys::heap_form_tuple(descriptor, values.as_mut_ptr(), nulls.as_mut_ptr());
        return_datum(info, Some(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data)))
    }
}

/// The arguments of the call that Postgres is making, which [`export!`] reads in order.
pub struct Arguments {
    info: FunctionCallInfo,
    next_index: usize,
}

impl Arguments {
    /// Reads the next argument. Errors call it `name`.
    pub fn read<T: Argument>(&mut self, name: &'static str) -> Result<T> {
        let index = self.next_index;
        self.next_index += 1;
        // SAFETY: only `enter` makes this type, and lends it during the call. The slice has the call's own length.
        let all_passed = unsafe { (*self.info).args.as_slice((*self.info).nargs as usize) };
        if index >= all_passed.len() {
            // Only the SQL of an older version declares fewer arguments.
            super::catalog::require_own_version();
        }
        let passed = all_passed[index];
        let datum = (!passed.isnull).then_some(passed.value);
        T::read(&RawArgument { info: self.info, index, name, datum })
    }
}

/// One argument, as Postgres passed it.
pub struct RawArgument {
    info: FunctionCallInfo,
    index: usize,
    name: &'static str,
    datum: Option<Datum>,
}

impl RawArgument {
    /// Returns the value, or the error for a NULL.
    fn datum(&self) -> Result<Datum> {
        required(self.datum, self.name)
    }

    fn convert<T: FromDatum>(&self) -> Result<T> {
        // SAFETY: the SQL declaration gives the argument the type that `T` stands for.
        let value = unsafe { T::from_datum(self.datum()?, false) };
        required(value, self.name)
    }
}

/// A type that a parameter of an exported function can have. `Option<T>` accepts NULL, and a bare `T` refuses it.
pub trait Argument: Sized {
    fn read(argument: &RawArgument) -> Result<Self>;
}

impl<T: Argument> Argument for Option<T> {
    fn read(argument: &RawArgument) -> Result<Self> {
        if argument.datum.is_none() {
            return Ok(None);
        }
        T::read(argument).map(Some)
    }
}

/// Reads a `text` or a `moment`. pgrx's own conversion would panic on text that is not UTF-8.
impl Argument for String {
    fn read(argument: &RawArgument) -> Result<Self> {
        // SAFETY: the SQL declaration gives the argument a type of variable length, and it outlives the call.
        let bytes = unsafe { content_of(argument.datum()?) };
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Reads a `text[]`, and leaves out its NULLs.
impl Argument for Vec<String> {
    fn read(argument: &RawArgument) -> Result<Self> {
        // The elements are read as bytes, since pgrx would panic on text that is not UTF-8.
        let array: Array<'_, &[u8]> = argument.convert()?;
        Ok(array.iter().flatten().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect())
    }
}

/// Reads a `bigint[]`, and leaves out its NULLs.
impl Argument for Vec<model::change::Seq> {
    fn read(argument: &RawArgument) -> Result<Self> {
        let array: Array<'_, i64> = argument.convert()?;
        Ok(array.iter().flatten().map(model::change::Seq).collect())
    }
}

impl Argument for bool {
    fn read(argument: &RawArgument) -> Result<Self> {
        argument.convert()
    }
}

impl Argument for i32 {
    fn read(argument: &RawArgument) -> Result<Self> {
        argument.convert()
    }
}

impl Argument for i64 {
    fn read(argument: &RawArgument) -> Result<Self> {
        argument.convert()
    }
}

impl Argument for Oid {
    fn read(argument: &RawArgument) -> Result<Self> {
        argument.convert()
    }
}

/// Reads a `timestamptz`.
impl Argument for Time {
    fn read(argument: &RawArgument) -> Result<Self> {
        Ok(time_of(argument.datum()?))
    }
}

/// Reads an `interval`. A negative one counts as zero.
impl Argument for Duration {
    fn read(argument: &RawArgument) -> Result<Self> {
        // SAFETY: the SQL declaration makes the argument an interval.
        let micros = unsafe { microseconds(argument.datum()?) };
        Ok(Duration::from_micros(micros.max(0) as u64))
    }
}

/// A `jsonb` argument, as the bytes of its container.
pub struct Jsonb(pub Vec<u8>);

impl Argument for Jsonb {
    fn read(argument: &RawArgument) -> Result<Self> {
        // SAFETY: the SQL declaration makes the argument a `jsonb`, and it outlives the call.
        let bytes = unsafe { content_of(argument.datum()?) };
        Ok(Self(bytes.into_owned()))
    }
}

/// A `cstring` argument.
pub struct CText(pub String);

impl Argument for CText {
    fn read(argument: &RawArgument) -> Result<Self> {
        // SAFETY: the SQL declaration makes the argument a `cstring`.
        Ok(Self(unsafe { rust_string(argument.datum()?.cast_mut_ptr()) }))
    }
}

/// The type of a polymorphic argument, whose value is ignored and may be NULL.
pub struct ArgumentType(pub Oid);

impl Argument for ArgumentType {
    fn read(argument: &RawArgument) -> Result<Self> {
        // SAFETY: a `RawArgument` exists only during its call, which has the function's lookup information.
        Ok(Self(unsafe { pg_sys::get_fn_expr_argtype((*argument.info).flinfo, argument.index as i32) }))
    }
}

/// Refuses a NULL for the argument called `name`.
pub fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| {
        Error::new(
            ErrorCode::BadArgument,
            format!("{name} must not be NULL"),
            "NULL has no meaning there.",
            "Pass a value, or leave the argument out.",
        )
    })
}
