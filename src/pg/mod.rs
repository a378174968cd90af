//! The only user of pgrx. `api` is what SQL calls, `worker` captures, `sink` delivers, `fdw` and `read` answer, `board`
//! is where the processes meet, `store` knows the tables, and `ffi` holds all that is `unsafe`. Each imports only those
//! named after it.

mod api;
mod board;
mod errand;
mod fault;
mod fdw;
#[allow(unsafe_code)]
mod ffi;
mod read;
mod sink;
mod store;
mod worker;
