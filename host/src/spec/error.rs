//! What is wrong with a rollout file, and where.

use std::fmt;

use itertools::Itertools;
use miette::{Diagnostic, LabeledSpan, SourceCode, SourceOffset, SourceSpan};
use serde_saphyr::Location;

/// A longer line is cut, so that a minified file does not flood the terminal.
const LINE_WIDTH: usize = 200;
const MESSAGE_WIDTH: usize = 1000;

/// Displays as `FILE:LINE: FIELD: MESSAGE`. Rendered by miette, it also shows the line and the hint.
#[derive(Clone, Debug, thiserror::Error)]
pub struct SpecError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    file: String,
    line: Option<u64>,
    problem: Problem,
    excerpt: Option<(String, SourceSpan)>,
}

/// An error that is not yet tied to a file.
#[derive(Clone, Debug, Default)]
pub(super) struct Problem {
    /// Such as `spec.pools[0].name`. Empty for the file as a whole.
    pub field: String,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn at(self, field: impl Into<String>) -> Self {
        Self { field: field.into(), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn in_file(self, name: &str) -> SpecError {
        let one_line = |text: &str| printable(&text.replace('\n', " "), MESSAGE_WIDTH);
        let hint = self.hint.map(|hint| hint.lines().map(one_line).join("\n"));
        let problem = Self { field: one_line(&self.field), message: one_line(&self.message), hint };
        SpecError(Box::new(Details { file: one_line(name), line: None, problem, excerpt: None }))
    }
}

impl SpecError {
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    pub fn field(&self) -> &str {
        &self.0.problem.field
    }

    pub fn message(&self) -> &str {
        &self.0.problem.message
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.problem.hint.as_deref()
    }

    pub(super) fn with_location(mut self, text: &str, location: Option<Location>) -> Self {
        self.0.line = location.map(|location| location.line());
        self.0.excerpt = location.and_then(|location| excerpt(text, location));
        self
    }
}

/// The text as it is safe to show, and the location within that.
fn excerpt(text: &str, location: Location) -> Option<(String, SourceSpan)> {
    let lines = text.lines().map(|line| printable(line, LINE_WIDTH)).collect_vec();
    let (line, column) = (location.line() as usize, location.column() as usize);
    let rest = lines.get(line.checked_sub(1)?).filter(|_| column <= LINE_WIDTH)?.chars().skip(column.checked_sub(1)?);
    let length: usize = rest.take(location.span().len().max(1) as usize).map(char::len_utf8).sum();
    let shown = lines.join("\n");
    let span = SourceSpan::new(SourceOffset::from_location(&shown, line, column), length);
    Some((shown, span))
}

/// Truncates the text to `width` characters, and replaces any character that could control a terminal.
pub fn printable(text: &str, width: usize) -> String {
    if text.len() <= width && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let harmless = |character: char| match character {
        '\t' => ' ',
        _ if is_unprintable(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.chars().take(width).map(harmless).chain(text.chars().nth(width).map(|_| '…')).collect()
}

/// Whether `c` is a control character, a line separator, an invisible character or a text direction mark.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// A hint that names the choice nearest to a misspelt word, if one is near.
pub fn did_you_mean<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let word = printable(word, LINE_WIDTH).to_lowercase();
    let similarity = |choice: &str| strsim::normalized_damerau_levenshtein(&word, &choice.to_lowercase());
    let nearest = choices.into_iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)))?;
    (similarity(nearest) >= 0.6).then(|| format!("did you mean `{nearest}`?"))
}

impl fmt::Display for SpecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.file)?;
        if let Some(line) = self.line() {
            write!(f, ":{line}")?;
        }
        match self.field() {
            "" => write!(f, ": {}", self.message()),
            field => write!(f, ": {field}: {}", self.message()),
        }
    }
}

impl Diagnostic for SpecError {
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        Some(Box::new(self.hint()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.0.excerpt.as_ref()?.0)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new([LabeledSpan::underline(self.0.excerpt.as_ref()?.1)].into_iter()))
    }
}
