//! Fitting each row on one line.

use comfy_table::{Table, presets};

use super::{COLUMNS, INSTALLER, INTERCEPTS, NAME};
use crate::render::style::{STRONG, paint};

pub const WIDTH: usize = 120;
const GAP: u16 = 2;
const CUT_FIRST: [usize; 2] = [INSTALLER, INTERCEPTS];
const CONTEXT: &str = "CONTEXT";

/// At least what the column for this context takes.
pub fn context_width(name: &str) -> usize {
    name.len().max(CONTEXT.len()) + usize::from(GAP)
}

fn widths(cells: &[Vec<String>]) -> [usize; COLUMNS.len()] {
    std::array::from_fn(|column| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or_default())
}

fn total(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + usize::from(GAP) * (widths.len() - 1)
}

/// What is left of a line if no name is cut.
pub fn spare_width(cells: &[Vec<String>]) -> usize {
    let mut widths = widths(cells);
    CUT_FIRST.into_iter().for_each(|column| widths[column] = COLUMNS[column].0.len());
    WIDTH.saturating_sub(total(&widths))
}

/// People search for a name and copy it, so the other cells are cut first, down to the width of their headers.
pub fn cut(cells: &mut [Vec<String>], width: usize) {
    let mut widths = widths(cells);
    while total(&widths) > width {
        let others = CUT_FIRST.into_iter().filter(|&column| widths[column] > COLUMNS[column].0.len());
        let column = others.max_by_key(|&column| widths[column]).unwrap_or(NAME);
        widths[column] -= 1;
    }
    // The resources say more than the operations, which are the first word.
    for cell in cells.iter_mut().map(|row| &mut row[INTERCEPTS]).filter(|cell| cell.len() > widths[INTERCEPTS]) {
        cell.drain(..cell.find(' ').map_or(0, |space| space + 1));
    }
    for (cell, width) in cells.iter_mut().flat_map(|row| row.iter_mut().zip(widths)) {
        if cell.chars().count() > width {
            *cell = String::from_iter(cell.chars().take(width.saturating_sub(3))) + "...";
        }
    }
}

pub fn table(context: Option<&String>, cells: Vec<Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for (place, row) in cells.into_iter().enumerate() {
        table
            .add_row(context.map(|name| if place == 0 { CONTEXT.into() } else { name.clone() }).into_iter().chain(row));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, GAP)));
    let drawn = table.trim_fmt();
    drawn.split_once('\n').map(|(header, body)| format!("{}\n{body}\n\n", paint(STRONG, header))).unwrap_or_default()
}
