//! Hands an owner's acquire, renewal and release to the file of its lock's family.

use anyhow::Result;

use super::owner::{Attempt, Owner, Release};
use super::{Family, counted, queued, quorum, simple};

impl Owner {
    pub(super) async fn attempt(&mut self, is_first: bool) -> Result<Attempt> {
        match self.lock.spec.family {
            Family::Simple => simple::attempt(self).await,
            Family::Counted => counted::enter(self, 1).await,
            Family::Queued => queued::attempt(self, is_first).await,
            Family::Quorum => {
                // A late release of the last attempt must not undo this one.
                *self = Self::new(&self.lock, &self.key);
                quorum::attempt(self).await
            }
        }
    }

    /// Returns whether the lock is still this owner's.
    pub(super) async fn renew(&self) -> Result<bool> {
        match self.lock.spec.family {
            Family::Simple | Family::Queued => self.ask(&self.script(simple::RENEW, &[])).await,
            Family::Counted => self.ask(&self.script(counted::RENEW, &[])).await,
            Family::Quorum => quorum::vote(self, simple::RENEW).await,
        }
    }

    /// `depth` is the number of entries that stay.
    pub(super) async fn release(&self, depth: u64) -> Result<Release> {
        let was_owner = match self.lock.spec.family {
            Family::Simple | Family::Queued => simple::release(self).await?,
            Family::Counted => return counted::leave(self, depth).await,
            Family::Quorum => quorum::vote(self, simple::RELEASE).await?,
        };
        Ok(if was_owner { Release::Freed } else { Release::NotOwner })
    }
}
