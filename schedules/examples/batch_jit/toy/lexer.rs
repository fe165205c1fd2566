//! Splitting text into tokens.

use std::fmt;

/// What is wrong with a source file, and where.
#[derive(Debug, thiserror::Error)]
#[error("{line}:{column}: {message}")]
pub struct Error {
    line: u32,
    column: u32,
    message: String,
}

const KEYWORDS: [&str; 11] =
    ["fn", "let", "if", "else", "while", "break", "continue", "return", "print", "int", "float"];

/// Longer ones come first.
const PUNCTUATION: [&str; 28] = [
    "->", "==", "!=", "<=", ">=", "<<", ">>", "&&", "||", "(", ")", "{", "}", ",", ":", ";", "=",
    "<", ">", "+", "-", "*", "/", "%", "&", "|", "^", "!",
];

/// A word, a number or punctuation. The one at the end of the file has no text.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
    column: u32,
}

impl Token<'_> {
    pub fn is_name(self) -> bool {
        self.text.starts_with(starts_word) && !KEYWORDS.contains(&self.text)
    }

    pub fn is_number(self) -> bool {
        self.text.starts_with(|first: char| first.is_ascii_digit())
    }

    pub fn fail<T>(self, message: impl Into<String>) -> Result<T, Error> {
        Err(Error { line: self.line, column: self.column, message: message.into() })
    }
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.text {
            "" => write!(out, "the end of the file"),
            text => write!(out, "`{text}`"),
        }
    }
}

fn starts_word(first: char) -> bool {
    first.is_ascii_alphabetic() || first == '_'
}

pub fn tokens(source: &str) -> Result<Vec<Token<'_>>, Error> {
    let (mut tokens, mut end) = (Vec::new(), Token { text: "", line: 1, column: 1 });
    for (line, text) in (1..).zip(source.trim_start_matches('\u{feff}').lines()) {
        let code = text.split_once("//").map_or(text, |(code, _)| code);
        let mut rest = code.trim_ascii_start();
        while let Some(first) = rest.chars().next() {
            let here = Token { text: "", line, column: (code.len() - rest.len()) as u32 + 1 };
            let run =
                |goes_on: fn(char) -> bool| rest.find(|it| !goes_on(it)).unwrap_or(rest.len());
            let length = if starts_word(first) {
                run(|it| it.is_ascii_alphanumeric() || it == '_')
            } else if first.is_ascii_digit() {
                run(|it| it.is_ascii_alphanumeric() || it == '.')
            } else if let Some(mark) = PUNCTUATION.iter().find(|&mark| rest.starts_with(mark)) {
                mark.len()
            } else {
                return here.fail(format!("unexpected character {first:?}"));
            };
            tokens.push(Token { text: &rest[..length], ..here });
            end = Token { column: here.column + length as u32, ..here };
            rest = rest[length..].trim_ascii_start();
        }
    }
    tokens.push(end);
    Ok(tokens)
}
