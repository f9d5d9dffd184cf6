//! Reads a large collection one page at a time.

use std::fmt;
use std::sync::Weak;

use crate::error::{Error, ErrorKind, Result};
use crate::net::Session;
use crate::object::Object;

const PAGE: u64 = 1000;

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum CollectionType {
    List,
    Set,
    /// Each item is two strings: a key and its value.
    Hash,
}

/// A collection's items, about a thousand for each round trip.
///
/// This is not a snapshot. An item that stays in a set or a map throughout is returned at least
/// once, and may be returned twice. A list is read by index, so a concurrent removal makes it skip
/// an item.
pub struct Pages<T> {
    object: Object,
    collection_type: CollectionType,
    decode: fn(&Object, &[Vec<u8>]) -> Result<T>,
    /// This is `None` after the last page.
    cursor: Option<u64>,
    session: Weak<Session>,
}

impl<T> Pages<T> {
    pub(super) fn new(
        object: &Object,
        collection_type: CollectionType,
        decode: fn(&Object, &[Vec<u8>]) -> Result<T>,
    ) -> Self {
        Self {
            object: object.clone(),
            collection_type,
            decode,
            cursor: Some(0),
            session: Weak::new(),
        }
    }

    /// The next items, or `None` at the end. After an error, it asks for the same page again. The
    /// scan of a set or a map cannot continue after a failover or a reconnect.
    pub async fn next(&mut self) -> Result<Option<Vec<T>>> {
        while let Some(cursor) = self.cursor {
            let (next, strings) = match self.collection_type {
                CollectionType::List => self.range(cursor).await?,
                CollectionType::Set => self.scan(b"SSCAN", cursor).await?,
                CollectionType::Hash => self.scan(b"HSCAN", cursor).await?,
            };
            let items = strings.chunks_exact(if self.collection_type == CollectionType::Hash {
                2
            } else {
                1
            });
            let items: Vec<T> =
                items.map(|item| (self.decode)(&self.object, item)).collect::<Result<_>>()?;
            self.cursor = next;
            if !items.is_empty() {
                return Ok(Some(items));
            }
        }
        Ok(None)
    }

    /// All the items that remain.
    pub async fn collect(mut self) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while let Some(page) = self.next().await? {
            items.extend(page);
        }
        Ok(items)
    }

    async fn range(&mut self, start: u64) -> Result<(Option<u64>, Vec<Vec<u8>>)> {
        let [first, last] = [start, start + PAGE - 1].map(|index| index.to_string());
        let items =
            self.object.query(&[b"LRANGE", first.as_bytes(), last.as_bytes()]).await?.values;
        Ok(((items.len() as u64 == PAGE).then_some(start + PAGE), items))
    }

    async fn scan(&mut self, command: &[u8], cursor: u64) -> Result<(Option<u64>, Vec<Vec<u8>>)> {
        let [from, count] = [cursor, PAGE].map(|number| number.to_string());
        let mut items = self
            .object
            .query(&[command, from.as_bytes(), b"COUNT", count.as_bytes()])
            .await?
            .values;
        // Scan order differs for each server process, so another one's cursor would skip items.
        let session = self.object.client.router().primary(self.object.layout()?.slot)?.session();
        if cursor == 0 {
            self.session = session;
        } else if session.strong_count() == 0 || !self.session.ptr_eq(&session) {
            let message = format!(
                "the server of {:?} may have changed; read it from the start",
                self.object.name
            );
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let next = self.object.decode_any(items.drain(..items.len().min(1)).next().as_ref())?;
        Ok((next.filter(|next| *next != 0), items))
    }
}

impl<T> fmt::Debug for Pages<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Pages").field(&self.object.name).finish()
    }
}
