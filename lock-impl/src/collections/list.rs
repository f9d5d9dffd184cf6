//! Redisson's `RList`.

use super::commands::handle;
use super::pages::CollectionType;
use super::{Codec, Encode, Pages};
use crate::client::Client;
use crate::error::Result;
use crate::object::Object;
use crate::{runtime, scripts};

impl Client {
    /// Redisson's `RList` called `name`.
    pub fn list<T: Codec>(&self, name: impl AsRef<str>) -> List<T> {
        List::of(Object::new(self, name.as_ref()))
    }
}

handle! {
    /// Values in order, counted from 0.
    List<T> {}
}

impl<T: Codec> List<T> {
    /// Appends a value, and returns the new length.
    pub async fn push(&self, value: impl Encode<T>) -> Result<u64> {
        Ok(self.object.grow(&[b"RPUSH", &self.object.encode(value)?]).await?.number.unsigned_abs())
    }

    /// The value at `index`, or `None` past the end.
    pub async fn get(&self, index: u32) -> Result<Option<T>> {
        self.object.decode_any(
            self.object.query(&[b"LINDEX", index.to_string().as_bytes()]).await?.values.first(),
        )
    }

    /// Replaces a value. An index past the end is refused.
    pub async fn set(&self, index: u32, value: impl Encode<T>) -> Result<()> {
        self.object
            .grow(&[b"LSET", index.to_string().as_bytes(), &self.object.encode(value)?])
            .await
            .map(drop)
    }

    /// Removes the first occurrence of `value`, and says whether there was one.
    pub async fn remove(&self, value: impl Encode<T>) -> Result<bool> {
        Ok(self.object.shrink(&[b"LREM", b"1", &self.object.encode(value)?]).await?.number == 1)
    }

    /// Removes the value at `index`, and says whether there was one.
    pub async fn remove_at(&self, index: u32) -> Result<bool> {
        let call = self
            .object
            .call(&scripts::REMOVE_AT, &[])?
            .number(index)
            .bytes(runtime::random_bytes::<16>());
        Ok(self.object.write(call).await?.yes)
    }

    /// How many values it has.
    pub async fn len(&self) -> Result<u64> {
        self.object.count("LLEN").await
    }

    /// Reads the values in pages, from the first.
    pub fn pages(&self) -> Pages<T> {
        Pages::new(&self.object, CollectionType::List, |object, item| object.decode(&item[0]))
    }

    /// Removes every value, and says whether there was one.
    pub async fn delete(&self) -> Result<bool> {
        self.object.delete("LLEN").await
    }
}
