//! The deletions and replacements that are no longer on the screen when the user has to decide.

use super::{Finding, Kind, Loss};
use crate::run::LINE_LIMIT;
use crate::terraform::output::Cursor;
use crate::terraform::plan::Plan;

/// `printed` has the row of each change. `rows_to_come` will be printed below the cursor, besides the recap itself.
pub fn recap(minor: &[Loss], printed: &Plan, cursor: Cursor, rows_to_come: usize) -> Option<Finding> {
    let rows: Vec<(&Loss, usize)> =
        minor.iter().filter_map(|loss| Some((loss, printed.change(&loss.address)?.row?))).collect();
    let hidden_by = |own_rows: usize| {
        let top = (cursor.row + rows_to_come + own_rows).saturating_sub(cursor.height);
        rows.iter().filter(move |(_, row)| *row < top).map(|(loss, _)| *loss)
    };
    // Each line of the recap pushes another row off the screen.
    let mut own_rows = 0;
    loop {
        let needed = match hidden_by(own_rows).count() {
            0 => return None,
            hidden => 1 + hidden.min(LINE_LIMIT + 1),
        };
        if needed <= own_rows {
            let mut losses: Vec<Loss> = hidden_by(own_rows).cloned().collect();
            losses.sort_by_key(Loss::order);
            return Some(Finding { kind: Kind::Recap, losses, is_destroy: false });
        }
        own_rows = needed;
    }
}
