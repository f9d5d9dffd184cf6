//! Converts values to and from the bytes that Redis stores.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why a value could not be encoded or decoded.
pub type CodecError = Box<dyn std::error::Error + Send + Sync>;

/// A type that can be stored. Values are compared by their bytes.
///
/// Strings, bytes and integers are those of Redisson's `StringCodec`, `ByteArrayCodec` and
/// `LongCodec`. Its default codec is Java's own, and cannot be read here.
pub trait Codec: Sized {
    /// The bytes to store.
    fn encode(&self) -> Result<Cow<'_, [u8]>, CodecError>;

    /// Rebuilds a value from its stored bytes.
    fn decode(bytes: &[u8]) -> Result<Self, CodecError>;
}

/// What can be passed where a `T` is stored: a `T`, a `&T`, a `&str` or a `&[u8]`.
pub trait Encode<T> {
    /// As [`Codec::encode`].
    fn to_bytes(&self) -> Result<Cow<'_, [u8]>, CodecError>;
}

impl<T: Codec> Encode<T> for T {
    fn to_bytes(&self) -> Result<Cow<'_, [u8]>, CodecError> {
        self.encode()
    }
}

impl<T: Codec> Encode<T> for &T {
    fn to_bytes(&self) -> Result<Cow<'_, [u8]>, CodecError> {
        (*self).encode()
    }
}

impl Encode<String> for &str {
    fn to_bytes(&self) -> Result<Cow<'_, [u8]>, CodecError> {
        Ok(self.as_bytes().into())
    }
}

impl Encode<Vec<u8>> for &[u8] {
    fn to_bytes(&self) -> Result<Cow<'_, [u8]>, CodecError> {
        Ok((*self).into())
    }
}

impl Codec for String {
    fn encode(&self) -> Result<Cow<'_, [u8]>, CodecError> {
        Ok(self.as_bytes().into())
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        Ok(str::from_utf8(bytes)?.to_owned())
    }
}

impl Codec for Vec<u8> {
    fn encode(&self) -> Result<Cow<'_, [u8]>, CodecError> {
        Ok(self.into())
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        Ok(bytes.to_vec())
    }
}

macro_rules! as_decimal {
    ($($integer:ty),+) => {$(
        impl Codec for $integer {
            fn encode(&self) -> Result<Cow<'_, [u8]>, CodecError> {
                Ok(self.to_string().into_bytes().into())
            }

            fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
                Ok(str::from_utf8(bytes)?.parse()?)
            }
        }
    )+};
}

as_decimal!(i32, i64, u32, u64);

/// Stores any serde type as JSON. A map key or set member is compared by its bytes, so its fields
/// must always serialise in the same order. A `HashMap`'s do not.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Json<T>(pub T);

impl<T: Serialize + DeserializeOwned> Codec for Json<T> {
    fn encode(&self) -> Result<Cow<'_, [u8]>, CodecError> {
        Ok(serde_json::to_vec(&self.0)?.into())
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        Ok(Self(serde_json::from_slice(bytes)?))
    }
}
