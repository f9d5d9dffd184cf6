//! Redisson's `RAtomicLong`.

use super::Bucket;
use super::commands::exactly;
use crate::client::Client;
use crate::error::Result;
use crate::object::Object;
use crate::scripts;

impl Client {
    /// Redisson's `RAtomicLong` called `name`.
    pub fn atomic_long(&self, name: impl AsRef<str>) -> AtomicLong {
        AtomicLong { object: Object::new(self, name.as_ref()), cell: self.bucket(name) }
    }
}

/// A 64-bit number, which is 0 until it is set.
#[derive(Clone, Debug)]
pub struct AtomicLong {
    object: Object,
    cell: Bucket<i64>,
}

impl AtomicLong {
    /// Reads the current value.
    pub async fn get(&self) -> Result<i64> {
        Ok(self.cell.get().await?.unwrap_or(0))
    }

    /// Stores `value`.
    pub async fn set(&self, value: i64) -> Result<()> {
        self.cell.set(value).await
    }

    /// Stores `value`, and returns the previous value.
    pub async fn swap(&self, value: i64) -> Result<i64> {
        Ok(self.cell.swap(value).await?.unwrap_or(0))
    }

    /// Adds `amount`, and returns the sum. An overflow is refused.
    pub async fn add(&self, amount: i64) -> Result<i64> {
        let reply =
            self.object.write(self.object.call(&scripts::ADD_TO_LONG, &[])?.number(amount)).await?;
        Ok(self.object.decode_any(reply.values.first())?.unwrap_or(0))
    }

    /// Stores `value` only if the current value is `expected`, and says whether it did.
    pub async fn compare_and_set(&self, expected: i64, value: i64) -> Result<bool> {
        let text = |number: i64| exactly(Some(number.to_string().as_bytes()));
        let expected = if expected == 0 { b"0".to_vec() } else { text(expected) };
        Ok(self.cell.change(&expected, &text(value), None).await?.yes)
    }

    /// Removes its key, and says whether there was one.
    pub async fn delete(&self) -> Result<bool> {
        self.cell.delete().await
    }
}
