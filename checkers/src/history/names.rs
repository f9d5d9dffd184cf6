//! Numbers the keys and nodes of a history, so that what is kept for each can be small.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use foldhash::HashMap;

/// The name of a lock or semaphore.
#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) name: Rc<str>,
    number: usize,
}

impl Deref for Key {
    type Target = str;

    fn deref(&self) -> &str {
        &self.name
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name.cmp(&other.name)
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A value for each key. It takes a fraction of a hash map's memory, so it suits what must be
/// remembered of keys that are no longer in use.
#[derive(Default)]
pub(crate) struct KeyTable<T>(Vec<T>);

impl<T: Copy + Default> KeyTable<T> {
    pub(crate) fn get(&self, key: &Key) -> T {
        self.0.get(key.number).copied().unwrap_or_default()
    }

    pub(crate) fn get_mut(&mut self, key: &Key) -> &mut T {
        if key.number >= self.0.len() {
            self.0.resize(key.number + 1, T::default());
        }
        &mut self.0[key.number]
    }
}

/// Some nodes, one bit for each. The empty set says that they are not known.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct NodeSet(pub(crate) u64);

impl NodeSet {
    /// A set that is not known may have any node.
    pub(crate) fn or_all(self) -> u64 {
        if self.0 == 0 { u64::MAX } else { self.0 }
    }
}

/// One numbering, which the reader and the checkers share.
#[derive(Clone, Default)]
pub(crate) struct Names(Rc<RefCell<Numbers>>);

#[derive(Default)]
struct Numbers {
    keys: HashMap<Rc<str>, usize>,
    nodes: Vec<String>,
}

impl Names {
    pub(crate) fn key(&self, name: &str) -> Key {
        let keys = &mut self.0.borrow_mut().keys;
        if let Some((name, &number)) = keys.get_key_value(name) {
            return Key { name: Rc::clone(name), number };
        }
        let key = Key { name: name.into(), number: keys.len() };
        keys.insert(Rc::clone(&key.name), key.number);
        key
    }

    /// A set with any node beyond the history's first 64 counts as not known.
    pub(crate) fn nodes(&self, names: &[impl AsRef<str>]) -> NodeSet {
        let known = &mut self.0.borrow_mut().nodes;
        let mut set = 0;
        for name in names.iter().map(AsRef::as_ref) {
            let index = known.iter().position(|it| it == name).unwrap_or(known.len());
            if index >= u64::BITS as usize {
                return NodeSet::default();
            } else if index == known.len() {
                known.push(name.to_owned());
            }
            set |= 1 << index;
        }
        NodeSet(set)
    }
}
