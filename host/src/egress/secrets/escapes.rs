//! Undoes the escapes of JSON, XML and URLs in a reply, and keeps track of where each byte came from.

use std::ops::Range;

const ENTITIES: [(&str, char); 5] = [("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\'')];

/// A text with one layer of escapes undone, and without its line breaks.
pub struct Unescaped {
    pub bytes: Vec<u8>,
    /// For each escape, the range of what it stands for in `bytes`, and its own range in the original.
    escapes: Vec<(Range<usize>, Range<usize>)>,
}

impl Unescaped {
    /// Returns `None` if there is nothing to undo.
    pub fn of(text: &[u8]) -> Option<Self> {
        let (mut bytes, mut escapes, mut copied) = (Vec::new(), Vec::new(), 0);
        for (start, _) in text.iter().enumerate().filter(|(_, it)| matches!(it, b'\\' | b'%' | b'&' | b'\r' | b'\n')) {
            let Some((length, meaning)) = escape(&text[start..]).filter(|_| start >= copied) else { continue };
            bytes.extend_from_slice(&text[copied..start]);
            copied = start + length;
            escapes.push((bytes.len()..bytes.len() + meaning.len(), start..copied));
            bytes.extend(meaning);
        }
        (copied > 0).then(|| Self { bytes: [&bytes, &text[copied..]].concat(), escapes })
    }

    /// The range of the original that a range of `bytes` came from.
    pub fn original(&self, range: &Range<usize>) -> Range<usize> {
        self.source(range.start).start..self.source(range.end - 1).end
    }

    fn source(&self, index: usize) -> Range<usize> {
        let before = &self.escapes[..self.escapes.partition_point(|(meaning, _)| meaning.start <= index)];
        let start = match before.last() {
            Some((meaning, escape)) if meaning.contains(&index) => return escape.clone(),
            Some((meaning, escape)) => escape.end + (index - meaning.end),
            None => index,
        };
        start..start + 1
    }
}

/// The length and the meaning of the escape at the start of the text.
fn escape(text: &[u8]) -> Option<(usize, Vec<u8>)> {
    let number = |digits: &[u8], radix| u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    let (length, meaning) = match text {
        [b'\r' | b'\n', ..] => return Some((1, Vec::new())),
        [b'%', rest @ ..] => return Some((3, vec![u8::try_from(number(rest.get(..2)?, 16)?).ok()?])),
        [b'\\', b'u', rest @ ..] => (6, char::from_u32(number(rest.get(..4)?, 16)?)?),
        [b'\\', b'n', ..] => (2, '\n'),
        [b'\\', b'r', ..] => (2, '\r'),
        [b'\\', b't', ..] => (2, '\t'),
        [b'\\', quoted @ (b'\\' | b'"' | b'/' | b'\''), ..] => (2, char::from(*quoted)),
        [b'&', rest @ ..] => {
            let name = &rest[..rest.iter().take(9).position(|byte| *byte == b';')?];
            let meaning = match name {
                [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
                [b'#', digits @ ..] => char::from_u32(number(digits, 10)?)?,
                _ => ENTITIES.iter().find(|(known, _)| known.as_bytes() == name)?.1,
            };
            (name.len() + 2, meaning)
        }
        _ => return None,
    };
    Some((length, meaning.to_string().into_bytes()))
}
