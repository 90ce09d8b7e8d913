//! Holds a timeline's rows, which can be taken from the front while more arrive.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Kind, Part, Row};
use crate::{lint::Finding, text::Escaped};

/// Rows are numbered from 0 as they come, and keep their numbers.
#[derive(Default)]
pub struct Rows {
    held: VecDeque<Row>,
    /// The number of the first row held.
    first: usize,
    /// Rows that were taken while a reply could still come.
    parked: HashMap<usize, Row>,
    /// A line and its row, for each part that is held, in the order of the file.
    owners: VecDeque<(u64, usize)>,
}

impl Rows {
    /// The rows that have not been taken.
    pub fn held(&self) -> &VecDeque<Row> {
        &self.held
    }

    /// Takes the first row. If it is open, it comes again when it ends.
    pub fn take(&mut self) -> Option<Row> {
        let row = self.held.pop_front()?;
        if row.is_open() {
            let again = Row { resumed: true, findings: Vec::new(), ..row.clone() };
            self.parked.insert(self.first, again);
        }
        self.first += 1;
        while self.owners.pop_front_if(|(_, owner)| *owner < self.first).is_some() {}
        Some(row)
    }

    pub(super) fn add(&mut self, row: Row) -> usize {
        self.held.push_back(row);
        self.first + self.held.len() - 1
    }

    pub(super) fn get(&mut self, number: usize) -> Option<&mut Row> {
        match number.checked_sub(self.first) {
            Some(place) => self.held.get_mut(place),
            None => self.parked.get_mut(&number),
        }
    }

    /// Brings back a row that was taken, and gives the number that it has now.
    pub(super) fn resume(&mut self, number: usize) -> usize {
        self.parked.remove(&number).map_or(number, |row| self.add(row))
    }

    pub(super) fn attach(&mut self, number: usize, part: Part) -> Option<&mut Row> {
        self.owners.push_back((part.line, number));
        let row = self.get(number)?;
        row.parts.reserve_exact(1);
        row.parts.push(part);
        Some(row)
    }

    /// Puts a finding on the row of the message that it points into.
    pub(super) fn blame(&mut self, mut finding: Finding) {
        finding.message = Escaped(&finding.message).to_string();
        let first = self.owners.partition_point(|(line, _)| *line < finding.line);
        let item = finding.pointer.split('/').nth(1).and_then(|item| item.parse().ok());
        let owner = [first.saturating_add(item.unwrap_or(0)), first]
            .into_iter()
            .filter_map(|at| self.owners.get(at))
            .find(|(line, owner)| *line == finding.line && *owner >= self.first);
        let number = match owner {
            Some(&(_, owner)) => owner,
            None => self.add(Row::new(Kind::Note, finding.from, finding.line, "earlier")),
        };
        if let Some(row) = self.get(number) {
            row.findings.push(finding);
        }
    }
}
