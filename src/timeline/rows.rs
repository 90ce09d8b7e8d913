//! Holds a timeline's rows, which can be taken from the front while more arrive.

use std::{
    collections::VecDeque,
    ops::{Index, IndexMut},
};

use foldhash::HashMap;

use super::{Kind, Part, Row};
use crate::{conversation::RequestKey, lint::Finding, protocol::Entry, text::Escaped};

/// Rows are numbered from 0 as they come. Look a number up again after [`Rows::take`], since the
/// row of a request in flight gets a new one when it is resumed.
#[derive(Default)]
pub struct Rows {
    held: VecDeque<Row>,
    /// The number of the first row held.
    first: usize,
    /// The rows of the requests in flight. The tracker ends each of them, which bounds this.
    in_flight: HashMap<RequestKey, usize>,
    /// Copies of the rows in flight that were taken, by their numbers.
    taken: HashMap<usize, Row>,
    /// The line and the row of each part that is held, in the order of the file.
    lines: VecDeque<(u64, usize)>,
}

impl Rows {
    /// The rows that have not been taken.
    pub fn held(&self) -> &VecDeque<Row> {
        &self.held
    }

    /// Takes the first row. A request in flight comes again, as `resumed`, with its outcome.
    pub fn take(&mut self) -> Option<Row> {
        let row = self.held.pop_front()?;
        if row.request.is_some_and(|request| self.in_flight.contains_key(&request)) {
            let copy = Row { resumed: true, findings: Vec::new(), ..row.clone() };
            self.taken.insert(self.first, copy);
        }
        self.first += 1;
        while self.lines.pop_front_if(|(_, number)| *number < self.first).is_some() {}
        Some(row)
    }

    pub(super) fn next_number(&self) -> usize {
        self.first + self.held.len()
    }

    pub(super) fn add(&mut self, row: Row) -> usize {
        let number = self.next_number();
        self.in_flight.extend(row.request.map(|request| (request, number)));
        self.lines.extend(row.parts.iter().filter(|_| !row.resumed).map(|at| (at.line, number)));
        self.held.push_back(row);
        number
    }

    /// Adds an entry to a row, unless the row began with it.
    pub(super) fn attach(&mut self, number: usize, entry: &Entry, part: Part) -> &mut Row {
        if self[number].parts.last() != Some(&part) {
            self.lines.push_back((part.line, number));
            self[number].attach(entry, part);
        }
        &mut self[number]
    }

    pub(super) fn has_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub(super) fn of_request(&self, request: RequestKey) -> Option<usize> {
        self.in_flight.get(&request).copied()
    }

    /// The row of a request in flight, which is held again if it was taken.
    pub(super) fn resume(&mut self, request: RequestKey) -> Option<usize> {
        let number = self.of_request(request)?;
        Some(self.taken.remove(&number).map_or(number, |row| self.add(row)))
    }

    /// Forgets a request that has ended.
    pub(super) fn retire(&mut self, request: RequestKey) {
        if let Some(number) = self.in_flight.remove(&request) {
            self.taken.remove(&number);
        }
    }

    /// The row that holds this message of a line, unless it was taken.
    pub(super) fn at_line(&self, line: u64, item: usize) -> Option<usize> {
        let first = self.lines.partition_point(|(earlier, _)| *earlier < line);
        let &(found, number) = self.lines.get(first.checked_add(item)?)?;
        (found == line && number >= self.first).then_some(number)
    }

    /// Puts a finding on the row of the message that it points into, or else on a row of its own.
    pub(super) fn add_finding(&mut self, mut finding: Finding) {
        finding.message = Escaped(&finding.message).to_string();
        let item = finding.pointer.split('/').nth(1).and_then(|item| item.parse().ok());
        let number = (item
            .into_iter()
            .chain([0])
            .find_map(|item| self.at_line(finding.line, item)))
        .unwrap_or_else(|| self.add(Row::new(Kind::Note, finding.from, finding.line, "earlier")));
        self[number].findings.push(finding);
    }
}

impl Index<usize> for Rows {
    type Output = Row;

    fn index(&self, number: usize) -> &Row {
        self.taken.get(&number).unwrap_or_else(|| &self.held[number - self.first])
    }
}

impl IndexMut<usize> for Rows {
    fn index_mut(&mut self, number: usize) -> &mut Row {
        self.taken.get_mut(&number).unwrap_or_else(|| &mut self.held[number - self.first])
    }
}
