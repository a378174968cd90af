//! Turns the chosen changes into steps, in the order in which they are to run.

use model::change::Seq;
use model::error::Result;
use model::jsonb::Container;

use super::chosen::ChosenChanges;
use super::lost_rows::LostRows;
use super::notes::ScriptNotes;
use super::request::ScriptOptions;
use super::rewind::{Rewinder, Rewound, differing};
use super::routes::{Destination, Route, Routes};
use super::stored::changes_row;
use super::survey::ChoiceSurvey;
use crate::history::Direction;
use crate::render::{OnConflict, RowStep};

/// This is what is known once every step has been found.
pub struct ScriptPlan {
    pub destinations: Vec<Destination>,
    pub notes: ScriptNotes,
    /// Each entry names a DDL statement that is undone.
    pub losses: Vec<String>,
}

/// Gives `sink` each step, with the route of its rows and the seq of its change.
pub fn plan(
    chosen: &ChosenChanges,
    options: ScriptOptions,
    sink: &mut dyn FnMut(&Route, Seq, Rewound) -> Result<()>,
) -> Result<ScriptPlan> {
    let source = &chosen.source;
    let mut notes = ScriptNotes::default();
    let ddl = ChoiceSurvey::take(chosen, options, &mut notes)?;
    let mut routes = Routes::new(chosen, options, &ddl, &mut notes)?;
    let losses = routes.losses.clone();
    let mut rewinder = Rewinder::new(chosen, options, &mut routes, &mut notes);
    let mut checked_sink = |route: &Route, seq, rewound: Rewound| {
        if let Some(step) = &rewound.step {
            // An update that overwrites puts its whole row back, if that is gone.
            let is_gone = rewound.conflicts.iter().any(|conflict| conflict.slot.is_none() && conflict.found.is_none());
            let from = step.from.as_deref().filter(|_| !(is_gone && options.on_conflict == OnConflict::Overwrite));
            require_exact(chosen, route, from, step.to.as_deref())?;
        }
        sink(route, seq, rewound)
    };

    for change in chosen.changes(if options.is_replay { Direction::Forward } else { Direction::Backward }) {
        let change = change?;
        if let Ok(place) = losses.binary_search_by_key(&change.seq, |loss| loss.seq) {
            let lost = LostRows { source, options, loss: &losses[place] };
            lost.rewind(&mut rewinder, &mut |route, rewound| checked_sink(route, change.seq, rewound))?;
        }
        if !changes_row(&change) {
            continue;
        }
        let route = rewinder.route(change.version)?;
        let rewound = match &route.obstacle {
            _ if !route.is_in_script => continue,
            Some(obstacle) => return Err(obstacle.clone()),
            None if options.is_replay => {
                let step = RowStep { from: route.before(&change)?, to: route.after(&change)?, ..RowStep::default() };
                Rewound { step: Some(step), ..Rewound::default() }
            }
            None => rewinder.change(&route, &change)?,
        };
        checked_sink(&route, change.seq, rewound)?;
    }
    drop(rewinder);
    source.require_kept(chosen.extent.after)?;

    let describe = |loss: &super::losses::Loss| {
        format!("the {} of {} at {}", loss.statement(), loss.old.layout.version.name, source.describe(loss.seq))
    };
    Ok(ScriptPlan { destinations: routes.destinations, notes, losses: losses.iter().map(describe).collect() })
}

/// Refuses a step that would write an invented or altered value.
fn require_exact(chosen: &ChosenChanges, route: &Route, from: Option<&[u8]>, to: Option<&[u8]>) -> Result<()> {
    let Some(to) = to else { return Ok(()) };
    if let Some(refusal) = route.unknown_fill.as_ref().filter(|_| from.is_none()) {
        chosen.source.refuse(refusal.clone())?;
    }
    for (slot, refusal) in &route.lossy {
        let is_written = from.is_none_or(|from| differing(from, to).contains(slot));
        if is_written && !Container(to).value(*slot).is_null() {
            chosen.source.refuse(refusal.clone())?;
        }
    }
    Ok(())
}
