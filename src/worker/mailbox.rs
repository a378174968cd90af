//! How `verify` talks to the worker. The caller's transaction is still open, so they cannot use a table; they use two
//! files in Postgres's folder for temporary ones, which a restart empties.

use std::path::PathBuf;

use engine::capture::Findings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::board::WorkerSlot;
use crate::ffi::process::temporary_folder;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: u64,
    /// `None` for all.
    pub tables: Option<Vec<String>>,
    pub repair: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub id: u64,
    pub findings: Vec<Findings>,
}

pub struct Mailbox(pub WorkerSlot);

impl Mailbox {
    fn path(&self, kind: &str) -> PathBuf {
        temporary_folder().join(format!("pgsql_tmp_mysql_cdc.{}.{}.{kind}", self.0.database, self.0.job.0))
    }

    fn read<T: DeserializeOwned>(&self, kind: &str) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.path(kind)).ok()?).ok()
    }

    pub fn ask(&self, question: &Question) -> std::io::Result<()> {
        std::fs::write(self.path("question"), serde_json::to_vec(question)?)
    }

    /// The one that is still open.
    pub fn question(&self) -> Option<Question> {
        self.read("question").filter(|question: &Question| self.answer(question.id).is_none())
    }

    pub fn reply(&self, answer: &Answer) -> std::io::Result<()> {
        std::fs::write(self.path("answer"), serde_json::to_vec(answer)?)
    }

    pub fn answer(&self, id: u64) -> Option<Vec<Findings>> {
        self.read("answer").filter(|answer: &Answer| answer.id == id).map(|answer| answer.findings)
    }

    pub fn clear(&self) {
        ["question", "answer"].into_iter().for_each(|kind| _ = std::fs::remove_file(self.path(kind)));
    }
}
