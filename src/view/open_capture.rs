//! A capture that is kept up to date with its file.

use std::{io, path::Path, time::Instant};

use crate::timeline::{Capture, Filter, Timeline};

pub struct OpenCapture {
    pub capture: Capture,
    /// Counts the times that the file was rewritten, after which row numbers mean other rows.
    pub edition: u64,
    search: Option<String>,
    /// For each row searched: how many parts and findings it had then, and whether it passed.
    searched: Vec<Option<(usize, bool)>>,
}

type Selection = (Vec<usize>, Option<usize>);

impl OpenCapture {
    pub fn new(path: &Path) -> io::Result<Self> {
        let mut capture = Capture::open(path, true)?;
        capture.timeline = Timeline::with_repeats();
        Ok(Self { capture, edition: 0, search: None, searched: Vec::new() })
    }

    /// Reads on until `deadline`, and tells whether it reached the end of the file.
    pub fn catch_up(&mut self, deadline: Instant) -> io::Result<bool> {
        if self.capture.refresh()? {
            self.edition += 1;
            self.searched.clear();
        }
        while !self.capture.is_finished && self.capture.advance()? {
            if Instant::now() >= deadline {
                return Ok(false);
            }
        }
        if !self.capture.is_finished && !self.capture.may_grow() {
            self.capture.finish();
        }
        Ok(true)
    }

    /// The numbers of the rows that pass, and the row that the search had reached at `deadline`.
    pub fn select(&mut self, filter: &Filter, deadline: Instant) -> io::Result<Selection> {
        let rows = self.capture.timeline.rows.held();
        let admitted = rows.iter().enumerate().filter(|(_, row)| filter.admits(row));
        if filter.search.is_none() {
            return Ok((admitted.map(|(number, _)| number).collect(), None));
        }
        if self.search != filter.search {
            self.search.clone_from(&filter.search);
            self.searched.clear();
        }
        self.searched.resize(rows.len(), None);
        let mut numbers = Vec::new();
        for (number, row) in admitted {
            let extent = row.parts.len() + row.findings.len();
            let found = match self.searched[number] {
                Some((searched, found)) if searched == extent => found,
                _ if Instant::now() >= deadline => return Ok((numbers, Some(number))),
                _ => self.searched[number].insert((extent, filter.finds(row, &self.capture)?)).1,
            };
            numbers.extend(found.then_some(number));
        }
        Ok((numbers, None))
    }
}
