//! Rows in aligned columns. On a terminal that is too narrow, the columns that matter least move to a line
//! under their row. No cell is cut or broken, so every ID can be copied.

use unicode_width::UnicodeWidthStr;

use super::{Span, Style, inline, print_spans, stdout_width};

const GAP: usize = 2;
const INDENT: &str = "    ";

#[derive(Debug, Default)]
pub struct Table {
    heading: Vec<&'static str>,
    rows: Vec<Vec<Span>>,
    minor: Vec<&'static str>,
    dispensable: Option<&'static str>,
}

impl Table {
    pub fn new(heading: &[&'static str]) -> Self {
        Self { heading: heading.to_vec(), ..Self::default() }
    }

    /// The columns that give way first, in this order. After them the others do, from the right.
    pub fn minor(self, columns: &[&'static str]) -> Self {
        Self { minor: columns.to_vec(), ..self }
    }

    /// A column that is left out if it does not fit, since it is not worth a second line for each row.
    pub fn dispensable(self, column: &'static str) -> Self {
        Self { dispensable: Some(column), ..self }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = impl Into<Span>>) {
        let on_one_line = |cell: Span| cell.style.of(inline(&cell.text));
        self.rows.push(cells.into_iter().map(|cell| on_one_line(cell.into())).collect());
    }

    pub fn print(&self) {
        // In one write, since there can be thousands of rows.
        let lines = self.lines(stdout_width());
        if !lines.is_empty() {
            print_spans(&lines.join(&Span::from("\n")));
        }
    }

    fn lines(&self, room: Option<usize>) -> Vec<Vec<Span>> {
        // Scripts cut columns by characters, and a terminal gives some characters two cells.
        let measure = |text: &str| if room.is_some() { text.width() } else { text.chars().count() };
        let heading: Vec<Span> = self.heading.iter().map(|name| Style::Strong.of(*name)).collect();
        let mut widths: Vec<usize> = Vec::new();
        for row in std::iter::once(&heading).chain(&self.rows) {
            widths.resize(widths.len().max(row.len()), 0);
            widths.iter_mut().zip(row).for_each(|(width, cell)| *width = measure(&cell.text).max(*width));
        }
        let room = room.unwrap_or(usize::MAX);
        let kept = self.columns_that_fit(&widths, room);
        if heading.is_empty() && kept.len() < widths.len() {
            return self.flowing(room);
        }
        let aligned = |row: &[Span]| {
            let (mut line, mut padding) = (Vec::new(), 0);
            for (cell, width) in kept.iter().filter_map(|&column| Some((row.get(column)?, widths[column]))) {
                let text = cell.text.trim_end();
                if !text.is_empty() {
                    line.extend([" ".repeat(std::mem::take(&mut padding)).into(), cell.style.of(text)]);
                }
                padding += width - measure(text) + GAP;
            }
            line
        };
        let mut lines: Vec<Vec<Span>> = (!heading.is_empty()).then(|| aligned(&heading)).into_iter().collect();
        let is_constant = |column: &usize| {
            let text = |row: &'_ Vec<Span>| row.get(*column).map(|cell| cell.text.clone());
            self.rows.len() > 1 && self.rows.windows(2).all(|pair| text(&pair[0]) == text(&pair[1]))
        };
        let (constant, mut varying): (Vec<usize>, Vec<usize>) =
            (0..widths.len()).filter(|column| !kept.contains(column)).partition(is_constant);
        varying.retain(|&column| self.heading.get(column).copied() != self.dispensable);
        for row in &self.rows {
            lines.push(aligned(row));
            lines.extend(fill(INDENT, self.labelled(row, &varying), room));
        }
        if let Some(row) = self.rows.first() {
            lines.extend(fill("In every row: ", self.labelled(row, &constant), room));
        }
        lines
    }

    /// For a table with no heading, where one long value should not push all others out of their column.
    fn flowing(&self, room: usize) -> Vec<Vec<Span>> {
        let padded = |(column, cell): (usize, &Span)| {
            let all = self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.text.width());
            let width = all.filter(|width| *width <= room / 3).max().unwrap_or_default();
            vec![cell.clone(), " ".repeat(width.saturating_sub(cell.text.width())).into()]
        };
        self.rows.iter().flat_map(|row| fill("", row.iter().enumerate().map(padded).collect(), room)).collect()
    }

    fn columns_that_fit(&self, widths: &[usize], room: usize) -> Vec<usize> {
        let fits = |columns: &[usize]| {
            columns.iter().map(|&column| widths[column] + GAP).sum::<usize>() <= room.saturating_add(GAP)
        };
        let minor: Vec<usize> =
            self.minor.iter().filter_map(|name| self.heading.iter().position(|heading| heading == name)).collect();
        let major = (0..widths.len()).filter(|column| !minor.contains(column));
        let mut kept = Vec::new();
        for column in major.chain(minor.iter().rev().copied()) {
            kept.push(column);
            if kept.len() > 1 && !fits(&kept) {
                kept.pop();
            }
        }
        kept.sort_unstable();
        kept
    }

    /// These cells of a row, each after its heading.
    fn labelled(&self, row: &[Span], columns: &[usize]) -> Vec<Vec<Span>> {
        let item = |&column: &usize| {
            let cell = row.get(column).filter(|cell| !["", "-"].contains(&cell.text.trim()))?;
            let label = format!("{} ", self.heading.get(column)?.to_lowercase());
            Some(vec![Style::Dim.of(label), cell.style.of(cell.text.trim())])
        };
        columns.iter().filter_map(item).collect()
    }
}

/// Puts the items after `lead`, on as few lines as hold them.
fn fill(lead: &str, items: Vec<Vec<Span>>, room: usize) -> Vec<Vec<Span>> {
    let width = |spans: &[Span]| spans.iter().map(|span| span.text.width()).sum::<usize>();
    let mut lines: Vec<Vec<Span>> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if width(line) + GAP + width(&item) <= room => {
                line.extend(std::iter::once(" ".repeat(GAP).into()).chain(item));
            }
            Some(_) => lines.push(std::iter::once(INDENT.into()).chain(item).collect()),
            None => lines.push(std::iter::once(Style::Dim.of(lead)).chain(item).collect()),
        }
    }
    lines
}

/// A table with no heading and no colour.
pub fn print_table(rows: &[Vec<String>]) {
    let mut table = Table::default();
    rows.iter().for_each(|row| table.push(row));
    table.print();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::style::render;

    const ID: &str = "20270105T140211204-9f8e7d6c";

    fn runs(room: Option<usize>) -> Vec<String> {
        let mut table = Table::new(&["COMMAND", "WHO", "EXIT", "SNAPSHOT"]).minor(&["WHO", "EXIT"]);
        table.push(["apply", "me@desk", "0", ID]);
        table.push(["plan", "-", "1", ""]);
        table.lines(room).iter().map(|line| render(line, false)).collect()
    }

    #[test]
    fn a_pipe_and_a_wide_terminal_get_every_column() {
        let all = ["COMMAND  WHO      EXIT  SNAPSHOT", &format!("apply    me@desk  0     {ID}"), "plan     -        1"];
        assert_eq!(runs(None), all);
        assert_eq!(runs(Some(51)), all);
    }

    #[test]
    fn the_least_important_column_moves_under_its_row() {
        let lines = ["COMMAND  EXIT  SNAPSHOT", &format!("apply    0     {ID}"), "    who me@desk", "plan     1"];
        assert_eq!(runs(Some(50)), lines);
    }

    #[test]
    fn at_any_width_every_cell_is_shown_whole() {
        for room in 0..60 {
            let lines = runs(Some(room));
            assert!([ID, "me@desk"].iter().all(|cell| lines.iter().any(|line| line.contains(cell))), "{lines:#?}");
            assert!(room < 40 || lines.iter().all(|line| line.len() <= room), "{lines:#?}");
        }
    }

    #[test]
    fn what_every_row_shares_is_said_once() {
        let mut table = Table::new(&["COMMAND", "WHO", "SNAPSHOT"]).minor(&["WHO"]);
        table.push(["apply", "me@desk", ID]);
        table.push(["plan", "me@desk", ""]);
        let lines: Vec<String> = table.lines(Some(40)).iter().map(|line| render(line, false)).collect();
        assert_eq!(lines, ["COMMAND  SNAPSHOT", &format!("apply    {ID}"), "plan", "In every row: who me@desk"]);
    }

    #[test]
    fn a_dispensable_column_never_takes_a_second_line() {
        let mut table = Table::new(&["STATE", "VERSION"]).dispensable("VERSION");
        table.push([ID, "terraform 1.15.5"]);
        let lines: Vec<String> = table.lines(Some(40)).iter().map(|line| render(line, false)).collect();
        assert_eq!(lines, ["STATE", ID]);
    }

    #[test]
    fn without_a_heading_only_the_long_row_is_broken() {
        let mut table = Table::default();
        table.push(["auto", "true", "default"]);
        table.push(["mirror", ID, "default"]);
        let lines: Vec<String> = table.lines(Some(40)).iter().map(|line| render(line, false)).collect();
        assert_eq!(lines, ["auto    true  default", &format!("mirror  {ID}"), "    default"]);
    }

    #[test]
    fn wide_characters_keep_the_columns_straight_on_a_terminal() {
        let mut table = Table::default();
        table.push(["東京", "a"]);
        table.push(["oslo", "b"]);
        let lines: Vec<String> = table.lines(Some(80)).iter().map(|line| render(line, false)).collect();
        assert_eq!(lines, ["東京  a", "oslo  b"]);
    }
}
