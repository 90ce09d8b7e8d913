//! JUnit XML reports, for `replay` and `check`.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use quick_junit::{NonSuccessKind, Report, TestCaseStatus, TestSuite};

/// Parses the path of a report, which may replace only another report. `--junit *.jsonl` would
/// otherwise put it in place of the first file.
pub fn path(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_capture = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("jsonl"));
    let file = path.is_file().then(|| File::open(&path).ok()).flatten();
    let bytes =
        file.into_iter().flat_map(|file| BufReader::new(file).bytes().map_while(Result::ok));
    let holds_other = bytes.filter(u8::is_ascii_graphic).take(1).any(|first| first != b'<');
    if is_capture || holds_other {
        return Err(
            "it names a fixture, a capture or another file that is no report; give the report a name of its own, such as report.xml",
        );
    }
    Ok(path)
}

/// The first line of `text` is the summary.
pub fn non_success(kind: NonSuccessKind, text: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(text.lines().next().unwrap_or_default()).set_description(text);
    status
}

pub fn write(path: &Path, suite: TestSuite) -> io::Result<()> {
    let mut report = Report::new("mcp-loupe");
    report.add_test_suite(suite);
    let write = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, report.to_string().map_err(io::Error::other)?)
    };
    write().map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))
}
