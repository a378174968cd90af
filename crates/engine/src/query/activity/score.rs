//! How much harm a burst did, if it was an accident. A burst's score is that times its novelty.

use model::change::Op;

const INSERT_WEIGHT: f64 = 0.25;
const UPDATE_WEIGHT: f64 = 1.0;
const DELETE_WEIGHT: f64 = 2.0;
const DDL_WEIGHT: f64 = 4.0;

/// This is the harm of DDL that took no row and no value. It ranks about with an update of one row.
const HARMLESS_DDL: f64 = 0.1;
/// DDL whose loss is not known counts as if it took this many rows.
const UNKNOWN_LOSS: u64 = 100;

/// Harm grows with the number of digits in `rows`, so that a flood of usual changes cannot outweigh a small accident.
/// It doubles for a burst that reaches the whole table.
pub(super) fn harm(op: Op, rows: Option<u64>, share: Option<f64>) -> f64 {
    let digits = (1.0 + rows.unwrap_or(UNKNOWN_LOSS) as f64).log10();
    let extent = match op {
        Op::Insert => INSERT_WEIGHT * digits.powi(2),
        Op::Update => UPDATE_WEIGHT * digits.powi(2),
        Op::Delete => DELETE_WEIGHT * digits.powi(2),
        _ if rows == Some(0) => HARMLESS_DDL,
        _ => DDL_WEIGHT * (1.0 + digits).powi(2),
    };
    extent * (1.0 + share.unwrap_or(0.0).min(1.0))
}
