//! Works out which copy holds which lock, from keys that appear and go.
//!
//! Its memory follows the keys that exist now. A hold whose key has gone without a release is kept
//! for a while, since its copy may yet show that it never knew.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::net::Verb;
use crate::secrets::hide;
use crate::setup::{Habits, Setup, worker_name};
use crate::store::{AppHold, Ending, Taking};

const MOST_LAPSED: usize = 10_000;
/// Until two copies have wanted one key, this many keys' last holders are remembered.
const MOST_LAST_HOLDERS: usize = 100_000;
const MOST_LENGTHS: usize = 256;
/// A shorter argument is a lease or an option, and no owner.
const SHORTEST_OWNER: usize = 8;

/// A command of one of the copies.
pub struct Call {
    pub copy: usize,
    pub words: Vec<Vec<u8>>,
}

/// One copy's key, on the nodes that have it. It is a hold while those are a quorum.
#[derive(Clone)]
pub struct Claim {
    pub copy: usize,
    pub key: Vec<u8>,
    pub database: u32,
    /// The node that completed the quorum.
    pub node: usize,
    pub hold: AppHold,
    /// One bit for each node.
    nodes: u64,
    is_held: bool,
    owner: Vec<u8>,
    /// The name of the command that made it, and its script if it has one.
    acquire: Vec<Vec<u8>>,
}

#[derive(Default)]
struct CopyState {
    commands: u64,
    /// The last key that it asked for while another copy held it, and when.
    refused: Option<(Vec<u8>, u64)>,
    /// When each node last granted it a lock.
    grants: HashMap<usize, u64>,
    /// When a lock that it had not released was last taken by somebody else.
    overtaken: Option<u64>,
}

#[derive(Default)]
pub struct Ledger {
    /// The time of the latest sighting, on the history's clock.
    pub now: u64,
    pub holds: u64,
    pub outlived: u64,
    pub is_contended: bool,
    pub habits: Habits,
    /// Holds that were taken from then on count towards the usual length.
    pub calm_since: Option<u64>,
    /// The holds that are final, and have yet to be stored.
    pub finished: Vec<AppHold>,
    quorum: u32,
    nodes: Vec<String>,
    copies: Vec<CopyState>,
    claims: HashMap<Vec<u8>, Vec<Claim>>,
    lapsed: HashMap<Vec<u8>, Vec<Claim>>,
    lapsed_order: VecDeque<(Vec<u8>, u64)>,
    last_holders: HashMap<Vec<u8>, usize>,
    lengths: VecDeque<u64>,
}

impl Call {
    pub fn is(&self, names: &[&str]) -> bool {
        let is_named =
            |own: &Vec<u8>| names.iter().any(|it| own.eq_ignore_ascii_case(it.as_bytes()));
        self.words.first().is_some_and(is_named)
    }

    /// Its name with its script, and then its arguments.
    fn split(&self) -> (&[Vec<u8>], &[Vec<u8>]) {
        let verb = self.words.first().map(|name| Verb::of(name));
        let has_a_script = matches!(verb, Some(Verb::Eval | Verb::Call));
        self.words.split_at(self.words.len().min(1 + usize::from(has_a_script)))
    }

    fn owner(&self, key: &[u8]) -> Vec<u8> {
        let has_the_key = |word: &[u8]| word.windows(key.len().max(1)).any(|part| part == key);
        let words =
            self.split().1.iter().filter(|it| it.len() >= SHORTEST_OWNER && !has_the_key(it));
        words.max_by_key(|word| word.len()).cloned().unwrap_or_default()
    }
}

impl Claim {
    pub fn is_on(&self, node: usize) -> bool {
        self.nodes >> node & 1 == 1
    }

    /// Whether `call`, which names its key, is its copy's release or renewal of it.
    fn is_used_by(&self, call: &Call) -> bool {
        let (name, arguments) = call.split();
        let has_owner = !self.owner.is_empty() && arguments.contains(&self.owner);
        call.copy == self.copy && (has_owner && name != self.acquire || call.is(&["DEL", "UNLINK"]))
    }
}

fn stored(bytes: &[u8]) -> String {
    format!("{:.200}", hide(&String::from_utf8_lossy(bytes)))
}

impl Ledger {
    pub fn new(setup: &Setup) -> Self {
        let layout = setup.layout();
        Self {
            quorum: setup.deployment().quorum,
            nodes: (0..layout.data_nodes()).map(|node| layout.node_name(node)).collect(),
            copies: (0..setup.knobs.workers).map(|_| CopyState::default()).collect(),
            calm_since: Some(0),
            ..Self::default()
        }
    }

    /// Without a `call`, the key came from somebody who is no copy, such as the node's primary.
    pub fn see_new(&mut self, node: usize, database: u32, key: &[u8], call: Option<&Call>) {
        self.see_gone(node, key, Ending::Lost);
        let Some(call) = call else { return };
        let (copy, owner) = (call.copy, call.owner(key));
        let claims = self.claims.entry(key.to_vec()).or_default();
        let is_its_own = |it: &Claim| self.quorum > 1 && it.copy == copy && it.owner == owner;
        let index = claims.iter().position(is_its_own).unwrap_or_else(|| {
            let (key, acquire, hold) = (key.to_vec(), call.split().0.to_vec(), AppHold::default());
            claims.push(Claim {
                copy,
                key,
                database,
                node,
                hold,
                nodes: 0,
                is_held: false,
                owner,
                acquire,
            });
            claims.len() - 1
        });
        let claim = &mut claims[index];
        claim.nodes |= 1 << node;
        if claim.is_held || claim.nodes.count_ones() < self.quorum {
            return;
        }
        let taking = Taking {
            copy: worker_name(copy),
            node: self.nodes[node].clone(),
            taken: self.now,
            owner: stored(&claim.owner),
        };
        (claim.is_held, claim.node) = (true, node);
        claim.hold = AppHold { key: stored(key), taking: taking.clone(), ..AppHold::default() };
        let others =
            claims.iter_mut().enumerate().filter(|(other, it)| *other != index && it.is_held);
        for earlier in
            others.map(|(_, it)| it).chain(self.lapsed.get_mut(key).into_iter().flatten())
        {
            if earlier.hold.rival.is_none() {
                earlier.hold.rival = Some(taking.clone());
                self.copies[earlier.copy].overtaken = Some(self.now);
            }
        }
        self.count_grant(copy, node, key);
    }

    fn count_grant(&mut self, copy: usize, node: usize, key: &[u8]) {
        self.holds += 1;
        self.copies[copy].grants.insert(node, self.now);
        self.is_contended = self.is_contended
            || self.last_holders.insert(key.to_vec(), copy).is_some_and(|last| last != copy);
        if self.is_contended || self.last_holders.len() > MOST_LAST_HOLDERS {
            self.last_holders = HashMap::new();
        }
    }

    /// Returns whether that was a release.
    pub fn see_deleted(&mut self, node: usize, key: &[u8], copy: Option<usize>) -> bool {
        let Some(claims) = self.claims.get_mut(key) else { return false };
        let Some(copy) = copy else {
            self.see_gone(node, key, Ending::Moved);
            return false;
        };
        // After a failover, a copy releases on another node than the one that granted.
        let is_its_own = |it: &Claim| self.quorum == 1 && it.copy == copy;
        let here = claims.iter().position(|it| it.is_on(node));
        let Some(index) = here.or_else(|| claims.iter().position(is_its_own)) else { return false };
        let claim = &mut claims[index];
        let (node, is_a_release) = (here.map_or(claim.node, |_| node), claim.copy == copy);
        claim.hold.deleted_by = (!is_a_release).then(|| worker_name(copy));
        self.see_gone(node, key, if is_a_release { Ending::Released } else { Ending::Deleted });
        is_a_release
    }

    pub fn see_gone(&mut self, node: usize, key: &[u8], ending: Ending) {
        let Some(claims) = self.claims.get_mut(key) else { return };
        let Some(claim) = claims.iter_mut().find(|it| it.is_on(node)) else { return };
        claim.nodes &= !(1 << node);
        let ends = claim.is_held && claim.nodes.count_ones() < self.quorum;
        claim.is_held &= !ends;
        let ended = ends.then(|| claim.clone());
        claims.retain(|claim| claim.nodes != 0);
        if claims.is_empty() {
            self.claims.remove(key);
        }
        ended.into_iter().for_each(|claim| self.end(claim, ending));
    }

    pub fn see_killed(&mut self, copy: usize) {
        self.end_all(Ending::Killed, |claim| claim.copy == copy);
    }

    /// `has_released` says that it ended a hold of its own copy.
    pub fn see_call(&mut self, call: &Call, has_released: bool) {
        self.copies[call.copy].commands += 1;
        self.habits.runs_scripts |= call.is(&["EVAL", "EVALSHA"]);
        for key in call.split().1.iter().filter(|_| !has_released) {
            let is_anothers = |it: &Claim| it.is_held && it.copy != call.copy;
            if let Some(mut late) = self.take_lapsed(key, |it| it.is_used_by(call)) {
                late.hold.used_until = Some(self.now);
                self.finish(late.hold);
            } else if self.claims.get(key).is_some_and(|claims| claims.iter().any(is_anothers)) {
                self.copies[call.copy].refused = Some((key.clone(), self.now));
                (self.is_contended, self.habits.waits) = (true, true);
            }
        }
    }

    /// Makes every hold final.
    pub fn close(&mut self) {
        self.end_all(Ending::Open, |_| true);
        for claim in std::mem::take(&mut self.lapsed).into_values().flatten() {
            self.finish(claim.hold);
        }
    }

    fn end_all(&mut self, ending: Ending, chosen: impl Fn(&Claim) -> bool) {
        let claims = self.claims.values_mut().flat_map(|all| all.extract_if(.., |it| chosen(it)));
        for claim in Vec::from_iter(claims.filter(|claim| claim.is_held)) {
            self.end(claim, ending);
        }
        self.claims.retain(|_, claims| !claims.is_empty());
    }

    fn end(&mut self, mut claim: Claim, ending: Ending) {
        let taken = claim.hold.taking.taken;
        (claim.hold.ended, claim.hold.ending) = (self.now, ending);
        if ending == Ending::Released && self.calm_since.is_some_and(|since| since <= taken) {
            self.lengths.truncate(MOST_LENGTHS - 1);
            self.lengths.push_front(self.now.saturating_sub(taken));
        }
        if !matches!(ending, Ending::Expired | Ending::Evicted | Ending::Deleted | Ending::Lost) {
            return self.finish(claim.hold);
        }
        self.lapsed_order.push_back((claim.key.clone(), taken));
        self.lapsed.entry(claim.key.clone()).or_default().push(claim);
        if self.lapsed_order.len() > MOST_LAPSED
            && let Some((key, taken)) = self.lapsed_order.pop_front()
            && let Some(oldest) = self.take_lapsed(&key, |it| it.hold.taking.taken == taken)
        {
            self.finish(oldest.hold);
        }
    }

    fn take_lapsed(&mut self, key: &[u8], chosen: impl Fn(&Claim) -> bool) -> Option<Claim> {
        let claims = self.lapsed.get_mut(key)?;
        let claim = claims.remove(claims.iter().rposition(chosen)?);
        if claims.is_empty() {
            self.lapsed.remove(key);
        }
        Some(claim)
    }

    fn finish(&mut self, hold: AppHold) {
        self.outlived += u64::from(hold.outlived_its_key());
        self.finished.push(hold);
    }

    pub fn keys(&self) -> usize {
        self.claims.len()
    }

    pub fn held(&self) -> impl Iterator<Item = &Claim> {
        self.claims.values().flatten().filter(|claim| claim.is_held)
    }

    pub fn holds_of(&self, copy: usize) -> impl Iterator<Item = &Claim> {
        self.held().filter(move |claim| claim.copy == copy)
    }

    pub fn commands_of(&self, copy: usize) -> u64 {
        self.copies[copy].commands
    }

    /// Whether the hold that kept `copy` from a lock goes on.
    pub fn is_waiting(&self, copy: usize) -> bool {
        let Some((key, time)) = &self.copies[copy].refused else { return false };
        let mut claims = self.claims.get(key).into_iter().flatten();
        claims.any(|it| it.is_held && it.copy != copy && it.hold.taking.taken <= *time)
    }

    /// Whether a lock that `copy` had not released has been taken again, from `time` on.
    pub fn is_overtaken_since(&self, copy: usize, time: u64) -> bool {
        self.copies[copy].overtaken >= Some(time)
    }

    /// When each node last granted `copy` a lock.
    pub fn grants_of(&self, copy: usize) -> impl Iterator<Item = (usize, u64)> {
        self.copies[copy].grants.iter().map(|(node, time)| (*node, *time))
    }

    /// Half of the time under a lock is spent in holds that are no shorter. A plain median would
    /// be that of the quick holds which find nothing to do.
    pub fn usual_hold(&self) -> Option<Duration> {
        let mut lengths = Vec::from_iter(self.lengths.iter().copied());
        lengths.sort_unstable();
        let mut left = lengths.iter().sum::<u64>() / 2;
        let usual = lengths.into_iter().find(|&length| {
            left = left.saturating_sub(length);
            left == 0
        });
        usual.map(Duration::from_nanos)
    }
}
