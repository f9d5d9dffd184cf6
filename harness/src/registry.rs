//! What the registries of faults, workloads and locks have in common.

/// Defines a handle on one entry of a registry: a table whose entries have `name()` and `help()`.
/// The handle is ordered as the table is, and flags and files spell it by its name.
macro_rules! handle {
    ($(#[$doc:meta])* $handle:ident for $entry:ty, in $table:expr, called $noun:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
        pub struct $handle(usize);

        impl $handle {
            pub fn all() -> impl Iterator<Item = Self> + Clone {
                (0..$table.len()).map(Self)
            }

            /// Returns the entry itself, which outlives the handle.
            pub fn get(self) -> &'static $entry {
                std::borrow::Borrow::borrow(&$table[self.0])
            }

            pub fn named(name: &str) -> Option<Self> {
                Self::all().find(|entry| entry.name() == name)
            }
        }

        impl std::ops::Deref for $handle {
            type Target = $entry;

            fn deref(&self) -> &Self::Target {
                self.get()
            }
        }

        impl std::fmt::Display for $handle {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.name())
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.name())
            }
        }

        impl serde::Serialize for $handle {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $handle {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let name = String::deserialize(input)?;
                Self::named(&name).ok_or_else(|| {
                    let known = Vec::from_iter(Self::all().map(|entry| entry.name())).join(", ");
                    serde::de::Error::custom(format!(
                        "unknown {} {name:.80?}; choose from {known}",
                        $noun
                    ))
                })
            }
        }

        impl clap::ValueEnum for $handle {
            fn value_variants<'a>() -> &'a [Self] {
                static ALL: std::sync::LazyLock<Vec<$handle>> =
                    std::sync::LazyLock::new(|| $handle::all().collect());
                &ALL
            }

            fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
                Some(clap::builder::PossibleValue::new(self.name()).help(self.help()))
            }
        }
    };
}

/// Declares each module, and lists its one entry in a table. rustfmt does not look inside a macro,
/// so `scripts/format` names these files to it.
macro_rules! registry {
    ($table:ident: $entry:ty = $($module:ident :: $item:ident,)+) => {
        $(mod $module;)+
        static $table: &[&$entry] = &[$(&$module::$item),+];
    };
}

pub(crate) use handle;
pub(crate) use registry;
