//! Values in a column that has a secret's name: CSV, and the tables of Markdown and of databases.

use std::ops::Range;

use super::{
    Secret,
    look::{Look, judge},
    name,
};

/// The line that names a table's columns.
struct Heading<'a> {
    separator: u8,
    /// Each column's name, with its threshold if it is that of a secret.
    columns: Vec<(&'a [u8], Option<Look>)>,
}

pub fn find(text: &[u8]) -> Vec<Secret> {
    let (mut found, mut heading, mut end) = (Vec::new(), None::<Heading>, 0);
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        let at = end..end + line.len();
        end = at.end;
        if line.trim_ascii().iter().all(|byte| b"+-=|: ".contains(byte)) {
            continue;
        }
        let row = heading.as_ref().map(|it| (it, cells(text, at.clone(), it.separator)));
        let Some((known, row)) = row.filter(|(it, row)| it.columns.len() == row.len()) else {
            heading = Heading::of(text, at);
            continue;
        };
        for (cell, (name, look)) in row.into_iter().zip(&known.columns) {
            found.extend(look.iter().flat_map(|look| judge(text, cell.clone(), name, *look)));
        }
    }
    found
}

/// How a value has to look in a column of this name. A table may also hold verdicts and counts.
pub fn threshold(name: &[u8]) -> Option<Look> {
    name::threshold(name)
        .map(|it| if it == Look::Plain { Look::Mixed } else { it.max(Look::Strong) })
}

impl<'a> Heading<'a> {
    fn of(text: &'a [u8], at: Range<usize>) -> Option<Self> {
        let line = &text[at.clone()];
        name::find_at(line, 0)?;
        let separator = *line.iter().find(|byte| b"|\t,;".contains(byte))?;
        let names = Vec::from_iter(cells(text, at, separator).into_iter().map(|at| &text[at]));
        let is_name = |name: &&[u8]| name.iter().all(|it| name::is_name_byte(it) || *it == b' ');
        // A list of arguments in source code has blanks after its commas, or one at its end.
        let is_code = line.windows(2).any(|it| matches!(it, [b',' | b';', b' ' | b'\r' | b'\n']));
        let columns = || names.iter().map(|name| (*name, threshold(name))).collect();
        (!is_code && names.iter().all(is_name)).then(|| Self { separator, columns: columns() })
    }
}

/// Where the cells of a line are, without the blanks and quotes around them.
fn cells(text: &[u8], line: Range<usize>, separator: u8) -> Vec<Range<usize>> {
    let (mut is_quoted, mut next) = (false, line.start);
    let cells = text[line].split(|byte| {
        is_quoted ^= *byte == b'"';
        *byte == separator && !is_quoted
    });
    let is_content = |byte: &u8| !byte.is_ascii_whitespace() && !b"\"`".contains(byte);
    let place = |cell: &[u8]| {
        let start = next;
        next += cell.len() + 1;
        let first = cell.iter().position(is_content).unwrap_or(0);
        start + first..start + cell.iter().rposition(is_content).map_or(0, |last| last + 1)
    };
    cells.map(place).collect()
}
