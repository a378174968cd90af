//! Follows users' requests through their stages.
//!
//! A request is a rising number. It is *asked* of the server by a probe, *reached* when the stream passes that probe's
//! position, *saved* by the next commit, and *served* once no copy is left to wait for.

#[derive(Default)]
pub struct RequestStages {
    asked: u64,
    reached: u64,
    saved: u64,
    served: u64,
}

impl RequestStages {
    pub fn is_new(&self, request: u64) -> bool {
        request > self.asked
    }

    pub fn ask(&mut self, request: u64) {
        self.asked = request;
    }

    pub fn reach(&mut self, request: u64) {
        debug_assert!(request <= self.asked, "a probe carries only a request that was asked");
        self.reached = request;
    }

    /// Whether a user waits for the next commit.
    pub fn awaits_commit(&self) -> bool {
        self.reached > self.saved
    }

    pub fn save(&mut self) {
        self.saved = self.reached;
    }

    pub fn awaits_serving(&self) -> bool {
        self.saved > self.served
    }

    /// Returns the last request that is now served.
    pub fn serve(&mut self) -> u64 {
        self.served = self.saved;
        self.served
    }
}
