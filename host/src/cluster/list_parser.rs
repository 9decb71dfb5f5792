//! Parses the objects of a list on another thread, while its next page is being fetched.

use std::mem::take;

use tokio::task::{JoinHandle, spawn_blocking};

use super::{json::Json, refusal::decode_error};
use crate::ports::ClusterResult;

/// The size of `watcher`'s pages.
const BATCH_SIZE: usize = 500;

pub struct ListParser<T> {
    convert: fn(&Json) -> ClusterResult<T>,
    waiting: Vec<Json>,
    /// There is at most one, so that unparsed pages cannot pile up in memory.
    parsing: Option<JoinHandle<ClusterResult<Vec<T>>>>,
    parsed: Vec<T>,
}

impl<T: Send + 'static> ListParser<T> {
    pub fn new(convert: fn(&Json) -> ClusterResult<T>) -> Self {
        Self { convert, waiting: Vec::new(), parsing: None, parsed: Vec::new() }
    }

    /// Adds an object. An error may be about an earlier one.
    pub async fn push(&mut self, object: Json) -> ClusterResult<()> {
        self.waiting.push(object);
        if self.waiting.len() == BATCH_SIZE {
            self.await_batch().await?;
            let (batch, convert) = (take(&mut self.waiting), self.convert);
            self.parsing = Some(spawn_blocking(move || batch.iter().map(convert).collect()));
        }
        Ok(())
    }

    /// Returns all the objects, in their order, and is then empty.
    pub async fn finish(&mut self) -> ClusterResult<Vec<T>> {
        self.await_batch().await?;
        for object in take(&mut self.waiting) {
            self.parsed.push((self.convert)(&object)?);
        }
        Ok(take(&mut self.parsed))
    }

    async fn await_batch(&mut self) -> ClusterResult<()> {
        if let Some(batch) = self.parsing.take() {
            self.parsed.extend(batch.await.map_err(decode_error)??);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    async fn parse(objects: impl Iterator<Item = Value>) -> ClusterResult<Vec<usize>> {
        let mut parser = ListParser::new(Json::parse);
        for object in objects {
            parser.push(Json::new(&object)).await?;
        }
        parser.finish().await
    }

    #[tokio::test]
    async fn a_list_of_any_length_comes_back_whole_and_in_order() {
        for length in [0, 1, BATCH_SIZE, 2 * BATCH_SIZE + 1] {
            assert_eq!(parse((0..length).map(Value::from)).await, Ok((0..length).collect()));
        }
    }

    #[tokio::test]
    async fn one_bad_object_fails_the_list_in_whichever_batch_it_is() {
        for bad in [0, BATCH_SIZE, 2 * BATCH_SIZE] {
            let objects = (0..=2 * BATCH_SIZE).map(|number| if number == bad { json!("text") } else { number.into() });
            assert!(parse(objects).await.is_err(), "{bad}");
        }
    }
}
