//! The session's host. What users have asked of it outlasts a crash, as the worker's slot does.

use std::cell::RefCell;
use std::rc::Rc;

use engine::session::{LogLevel, SessionHost, SessionReport, VerifyRequest, VerifyResponse};
use engine::upkeep::{Compactor, UpkeepRound};
use model::error::Result;

use crate::store::SimulatedStore;

#[derive(Default)]
pub struct UserRequests {
    pub requested: u64,
    pub served: u64,
    pub verify_request: Option<VerifyRequest>,
    pub verify_response: Option<VerifyResponse>,
    pub is_copying: bool,
}

impl UserRequests {
    /// Asks the session to catch up, and returns the number of the request.
    pub fn request(&mut self) -> u64 {
        self.requested += 1;
        self.requested
    }
}

#[derive(Clone)]
pub struct SimulatedHost {
    pub requests: Rc<RefCell<UserRequests>>,
    pub store: SimulatedStore,
    pub compactor: Rc<RefCell<Compactor>>,
}

impl SessionHost for SimulatedHost {
    fn requested(&self) -> u64 {
        self.requests.borrow().requested
    }

    fn serve(&mut self, request: u64) {
        trace!("served request {request}");
        self.requests.borrow_mut().served = request;
    }

    fn verify_request(&self) -> Option<VerifyRequest> {
        let requests = self.requests.borrow();
        requests.verify_request.clone().filter(|_| requests.verify_response.is_none())
    }

    fn respond(&mut self, response: VerifyResponse) -> Result<()> {
        self.requests.borrow_mut().verify_response = Some(response);
        Ok(())
    }

    fn has_new_settings(&self) -> bool {
        false
    }

    fn must_leave(&self) -> bool {
        false
    }

    fn has_sinks(&self) -> bool {
        false
    }

    fn committed(&mut self) {
        trace!(
            "committed {:?}",
            self.store.source().history.progress().map(|now| (now.seq, now.resume_point.position))
        );
    }

    fn upkeep(&mut self, round: UpkeepRound) -> std::result::Result<bool, String> {
        let mut upkeep = self.store.upkeep();
        let has_more = self.compactor.borrow_mut().step(&*self.store.source().history, &mut upkeep, round.freeing);
        upkeep.commit();
        Ok(has_more.unwrap())
    }

    fn set_copying(&mut self, is_copying: bool) {
        self.requests.borrow_mut().is_copying = is_copying;
    }

    fn heartbeat(&mut self) {}

    fn report(&mut self, _report: SessionReport) {}

    fn log(&mut self, level: LogLevel, text: &str) {
        trace!("{level:?}: the source {text}");
    }

    fn log_progress(&mut self) {}
}
