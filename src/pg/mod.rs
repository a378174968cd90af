//! The only user of pgrx. `api` is what SQL calls, `worker` captures, `read` answers, `sink` delivers, `store` knows
//! the tables, and `ffi` holds all that is `unsafe`.

mod api;
mod errand;
mod fault;
mod fdw;
#[allow(unsafe_code)]
mod ffi;
mod read;
mod sink;
mod store;
mod worker;

/// Runs when the library is loaded: in the postmaster if it is preloaded, else in each process that uses it.
fn init() {
    ffi::settings::define();
    ffi::log::guard();
    if ffi::process::is_preloading() {
        ffi::shared::reserve();
        worker::launcher::register();
    }
}
