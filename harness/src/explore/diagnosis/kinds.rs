//! The kinds of finding, each with its severity and its fix.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Safety,
    Liveness,
    /// It costs at most one lease, or is a limit of every such lock.
    Note,
}

macro_rules! kinds {
    ($($kind:ident, $severity:ident: $fix:literal)+) => {
        #[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Kind {
            $($kind,)+
        }

        impl Kind {
            pub fn severity(self) -> Severity {
                match self {
                    $(Self::$kind => Severity::$severity,)+
                }
            }

            pub fn fix(self) -> &'static str {
                match self {
                    $(Self::$kind => $fix,)+
                }
            }
        }
    };
}

kinds! {
    AcquireNotAtomic, Safety: "Look and take in one step: SET with NX and PX, or one script."
    AcquireIgnoresOwner, Safety: "Let an acquire that is refused or fails change nothing of another's: \
        take with NX, and clean up only what has the caller's own value."
    ReleaseNotAtomic, Safety: "Compare the owner and delete in one step: in a script, or in MULTI and \
        EXEC under WATCH."
    ReleaseIgnoresOwner, Safety: "Give each grant a value of its own, and free the lock in one script, \
        only if it still has that value."
    RenewalNotAtomic, Safety: "Compare the owner and set the expiry in one script."
    RenewalIgnoresOwner, Safety: "Set the expiry in a script, only if the lock still has this holder's value."
    RenewalRetakesLock, Safety: "Let a renewal fail if the key is gone, and tell the holder that it has lost the lock."
    FalseRenewal, Safety: "Move the deadline only when Redis confirms the renewal, and tell the holder when it does not."
    RenewalStops, Safety: "Catch a renewal's error and try again while the lease lasts. Tell the holder if that fails."
    StaleReleaseStopsRenewal, Safety: "Keep each watchdog with its own grant, and not under the lock's name."
    StaleReleaseFreesLock, Safety: "Keep the owner's value in the handle of each grant, and not in the client or the thread."
    LateGrant, Safety: "Count the lease from before the first command was sent, and refuse a grant that has none left."
    GrantBeforeReply, Safety: "Wait for Redis to confirm that command before relying on it."
    ErrorTakenForGrant, Safety: "Grant only on the reply that means success, and never on an error or on no reply."
    WrongReply, Safety: "Close a connection whose command was cancelled, or read its reply before it is used again."
    GrantWithoutMajority, Safety: "Ask for a majority of all the servers, and not of those that answer."
    InnerReleaseFreesLock, Safety: "Count the entries, and free the lock only at the last release."
    LeaseEndsEarly, Safety: "Check how the lease's end is computed: its unit, its rounding and its clock. \
        Best leave it to Redis, with PX."
    ResendFreesLock, Safety: "Make a release safe to send twice: name the grant that it ends, or set the count and do not change it."
    BadToken, Safety: "Count the token in the script that grants. On several servers, write it back to a majority."
    TwoHolders, Safety: "This fits no known pattern. Look in the steps for the command that let the second holder in."
    ExpiryNotAtomic, Liveness: "Create the key and set its expiry in one step: SET with PX, or one script."
    NoExpiry, Liveness: "Give the key an expiry as it is created, and renew that while the holder lives."
    ExpiryTooLate, Liveness: "Give the key the lease as its expiry, in the command that creates it."
    LostBetweenCommands, Liveness: "Do both in one script, so that whatever is taken has a record that expires."
    SilentHolderNotEvicted, Liveness: "Give the hold a lease, or let a waiter evict a holder that does not answer. \
        A probe has to wait for the holder's own answer, and for no other message."
    AbandonedSubscription, Liveness: "Unsubscribe on every path that leaves the caller without the lock, also after an error."
    AbandonedLockRenewed, Liveness: "Stop the watchdog whenever no caller has the lock, whatever Redis last replied."
    ResendCountsTwice, Liveness: "Make an acquire safe to send twice: set the count, and do not add to it."
    BlocksOnOneServer, Liveness: "Give each server a timeout far below the lease, and go on once a majority has answered."
    FailsWithOneServer, Liveness: "Count a server's error as one vote against, and grant on a majority. Release everywhere before giving up."
    NeverRecovers, Liveness: "Drop a broken connection, and any state of the failed call, so that the next call starts afresh."
    Hangs, Liveness: "Make every path of the call end it, also after an error, and give each wait a limit."
    LostWakeup, Liveness: "Try again once the subscription is confirmed, and bound each sleep."
    Overtaken, Liveness: "Let only the head of the queue take the lock, also on a newcomer's first try."
    ReleaseDoesNotFree, Liveness: "Check that the release compares the very value that the acquire stored, and that its reply is read."
    LeakedKey, Liveness: "Give the key an expiry. If it is meant to stay, list it in the driver's `permanent_keys`."
    Stuck, Liveness: "This fits no known pattern. Look in the steps for what stays in Redis, and give it an expiry."
    NoDeadline, Note: "Tell the holder until when it may trust the lock, and guard the resource with a fencing token."
    LossNotReported, Note: "Tell the holder when a renewal is refused."
    ResendMeetsOwnKey, Note: "Let an acquire succeed if the key already has its own value, or do not resend it."
    ReleaseNotRetryable, Note: "Forget the owner's value only once Redis has answered the release."
    ReleaseResent, Note: "Do not resend a release, or do not take the second reply for a lost lock."
    ReleaseLeavesLock, Note: "Report the error of a release, or try it again, and make each command safe to send twice."
}

impl Kind {
    /// The kind that has the same root, and says more.
    pub fn is_part_of(self) -> &'static [Self] {
        use Kind::*;
        match self {
            ReleaseNotAtomic | ResendFreesLock => &[ReleaseIgnoresOwner],
            StaleReleaseFreesLock => &[ReleaseIgnoresOwner],
            RenewalNotAtomic => &[RenewalIgnoresOwner],
            ReleaseLeavesLock => &[ReleaseDoesNotFree, ResendCountsTwice],
            LossNotReported => &[FalseRenewal],
            _ => &[],
        }
    }
}
