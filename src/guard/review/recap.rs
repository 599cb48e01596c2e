//! The deletions and replacements that are no longer on the screen when the user has to decide.

use std::collections::BTreeSet;

use super::{Finding, addresses, destroys_unasked};
use crate::guard::LIST_LIMIT;
use crate::terraform::output::Cursor;
use crate::terraform::plan::{Action, Change};

/// `rows_to_come` will be printed below the cursor, besides the recap itself.
pub fn recap(changes: &[Change], findings: &[Finding], cursor: Cursor, rows_to_come: usize) -> Option<Finding> {
    let named: BTreeSet<&String> = findings.iter().flat_map(Finding::addresses).collect();
    let unnamed = changes.iter().filter(|change| destroys_unasked(change) && !named.contains(&change.address));
    let unnamed: Vec<&Change> = unnamed.collect();
    let hidden_by = |own_rows: usize| {
        let top = (cursor.row + rows_to_come + own_rows).saturating_sub(cursor.height);
        unnamed.iter().copied().filter(move |change| change.row.is_some_and(|row| row < top))
    };
    // Each line of the recap pushes another row off the screen.
    let mut own_rows = 0;
    loop {
        let needed = match hidden_by(own_rows).count() {
            0 => return None,
            hidden => 1 + hidden.min(LIST_LIMIT + 1),
        };
        if needed <= own_rows {
            let (destroyed, replaced): (Vec<_>, Vec<_>) =
                hidden_by(own_rows).partition(|it| it.action == Action::Delete);
            return Some(Finding::Recap { destroyed: addresses(destroyed), replaced: addresses(replaced) });
        }
        own_rows = needed;
    }
}
