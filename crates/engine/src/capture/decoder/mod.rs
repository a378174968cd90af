//! The first stage of capture, which turns transactions into batches of steps. It knows the schema of the log's own
//! time, and no stored row.
//!
//! [`Decoder`] owns the parts, and lends them to a handler for each event. A part uses only those listed below it.
//!
//! | part                               | job                                                                  |
//! |------------------------------------|----------------------------------------------------------------------|
//! | `facade`                           | Walks each transaction, and sends the batches.                       |
//! | `query_handler`                    | Takes a query event, and decides how far to believe it.              |
//! | `ddl_applier`, `statement_dml`     | Follow DDL; judge a change that was logged without its rows.         |
//! | `trigger_changes`                  | Follows `CREATE TRIGGER` and `DROP TRIGGER`.                         |
//! | `rows_handler`                     | Takes a rows event, and says what was lost if it cannot be read.     |
//! | `router`                           | Checks each table map against the schema.                            |
//! | `row_encoder`, `generated`         | Turn row images into keys and `jsonb`.                               |
//! | `file_inference`, `merge_tables`   | Make up for a missing catalogue; find the members of a MERGE table.  |
//! | `schema_tracker`, `draft`          | Hold the tables as of the stream's position. **Start reading here.** |
//! | `inspection_cache`                 | Keeps the server's answers about single tables.                      |
//! | `decode_context`                   | Bundles the host, the batch and the position for a call.             |
//! | `batch_builder`                    | Collects steps, and handles the open transaction and XA.             |
//! | `host`                             | Declares what the decoder needs of the server and the recorder.      |

mod batch_builder;
mod ddl_applier;
mod decode_context;
mod draft;
mod facade;
mod file_inference;
mod generated;
mod host;
mod inspection_cache;
mod merge_tables;
mod query_handler;
mod router;
mod row_encoder;
mod rows_handler;
mod schema_tracker;
mod statement_dml;
mod trigger_changes;

pub use facade::Decoder;
pub use host::DecoderHost;
