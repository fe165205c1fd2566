//! Errors in MIR text, and how they are shown.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

/// What is wrong at a byte offset of the file. Boxed, so that the reader's results stay small.
#[derive(Debug)]
pub(super) struct Fault(Box<(usize, String)>);

/// The result of one step of reading.
pub(super) type Parsed<T = ()> = Result<T, Fault>;

/// Fails at a byte offset.
#[cold]
pub(super) fn fail<T>(at: usize, message: impl fmt::Display) -> Parsed<T> {
    Err(Fault(Box::new((at, message.to_string()))))
}

/// Why a file is not MIR that can be read. Displays as [`Error::render`] without colour.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    file: String,
    message: String,
    place: Option<Box<Place>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Place {
    line: u32,
    text: String,
    /// The byte offset within `text`.
    offset: usize,
}

impl Error {
    /// An error about the file as a whole.
    pub(super) fn in_file(file: &str, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), message: message.into(), place: None }
    }

    /// Places a fault in `text`. `start` is any earlier offset, which is on line `start_line`.
    pub(super) fn at(file: &str, text: &str, start: usize, start_line: u32, fault: Fault) -> Self {
        let (at, message) = *fault.0;
        let at = text.floor_char_boundary(at);
        let line = start_line + count_lines(&text[start.min(at)..at]);
        let line_start = text[..at].rfind('\n').map_or(0, |end| end + 1);
        let text = text[line_start..].lines().next().unwrap_or_default().to_owned();
        let place = Place { line, offset: (at - line_start).min(text.len()), text };
        Self { file: file.to_owned(), message, place: Some(Box::new(place)) }
    }

    /// What is wrong, without its place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line, from 1; 0 if the error is about the whole file.
    pub fn line(&self) -> u32 {
        self.place.as_ref().map_or(0, |place| place.line)
    }

    /// The column in characters, from 1; 0 if the error is about the whole file.
    pub fn column(&self) -> u32 {
        self.place.as_ref().map_or(0, |place| place.text[..place.offset].chars().count() as u32 + 1)
    }

    /// The message with its file, line and column, and the line itself. It begins with `error: `.
    pub fn render(&self, colour: bool) -> String {
        let report = Group::with_title(Level::ERROR.primary_title(&self.message));
        let report = match self.place.as_deref() {
            None => report.element(Origin::path(&self.file)),
            Some(Place { line, text, offset }) => report.element(
                Snippet::source(text)
                    .path(&self.file)
                    .line_start(*line as usize)
                    .annotation(AnnotationKind::Primary.span(*offset..*offset)),
            ),
        };
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[report])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(false))
    }
}

impl std::error::Error for Error {}

/// How many line ends `text` holds.
pub(super) fn count_lines(text: &str) -> u32 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u32
}
