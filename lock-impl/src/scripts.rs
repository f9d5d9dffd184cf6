//! The Lua scripts. Those that a `NodeLease` sends are idempotent, so they can be resent.
//!
//! The `#!lua` line makes a replica refuse a script outright rather than answer from stale data.
//! Scripts that keep or free a lock also run when the server is out of memory.

use std::sync::LazyLock;

use crate::net::Script;

macro_rules! script {
    ($name:ident, $flags:literal, $($file:literal),+) => {
        pub(crate) static $name: LazyLock<Script> = LazyLock::new(|| {
            Script::new(concat!("#!lua", $flags, "\n", $(include_str!(concat!("lua/", $file))),+))
        });
    };
}

/// A script that reads from the primary, even while that refuses writes.
macro_rules! read_script {
    ($name:ident, $($file:literal),+) => {
        pub(crate) static $name: LazyLock<Script> = LazyLock::new(|| {
            Script::new(concat!(
                include_str!("lua/on_primary.lua"),
                $(include_str!(concat!("lua/", $file))),+
            ))
        });
    };
}

script!(ACQUIRE, "", "acquire_free.lua", "acquire_shared.lua", "acquire.lua");
script!(
    FAIR_ACQUIRE,
    "",
    "acquire_shared.lua",
    "clock.lua",
    "fair_shared.lua",
    "fair_padding.lua",
    "fair_acquire.lua"
);
script!(TAKE_OVER, " flags=allow-oom", "acquire_shared.lua", "take_over.lua");
script!(PROMOTION_MARK, " flags=allow-oom", "clock.lua", "promotion_mark.lua");
script!(RAISE_TOKEN, "", "raise_token.lua");
script!(RENEW, " flags=allow-oom", "renew.lua");
script!(SET_COUNT, " flags=allow-oom", "set_count.lua");
script!(RELEASE, " flags=allow-oom", "release.lua");
script!(
    FAIR_RELEASE,
    " flags=allow-oom",
    "release_shared.lua",
    "clock.lua",
    "fair_shared.lua",
    "fair_release.lua"
);
read_script!(INSPECT, "inspect.lua");
script!(FORCE_UNLOCK, " flags=allow-oom", "force_unlock.lua");
script!(
    FAIR_FORCE_UNLOCK,
    " flags=allow-oom",
    "clock.lua",
    "fair_shared.lua",
    "fair_force_unlock.lua"
);

script!(
    READ_ACQUIRE,
    "",
    "acquire_shared.lua",
    "read_write/shared.lua",
    "read_write/read_acquire.lua"
);
script!(
    WRITE_ACQUIRE,
    "",
    "acquire_shared.lua",
    "read_write/shared.lua",
    "read_write/write_acquire.lua"
);
script!(
    READ_TAKE_OVER,
    " flags=allow-oom",
    "acquire_shared.lua",
    "read_write/shared.lua",
    "read_write/read_take_over.lua"
);
script!(READ_WRITE_RENEW, " flags=allow-oom", "read_write/shared.lua", "read_write/renew.lua");
script!(READ_SET_COUNT, " flags=allow-oom", "read_write/shared.lua", "read_write/set_count.lua");
script!(
    READ_WRITE_RELEASE,
    " flags=allow-oom",
    "release_shared.lua",
    "read_write/shared.lua",
    "read_write/release.lua"
);
read_script!(HOLDERS, "read_write/shared.lua", "holders.lua");
read_script!(READ_WRITE_INSPECT, "read_write/shared.lua", "read_write/inspect.lua");
script!(READ_WRITE_FORCE_UNLOCK, " flags=allow-oom", "read_write/force_unlock.lua");

script!(
    PLAIN_PERMITS_ACQUIRE,
    "",
    "acquire_shared.lua",
    "permits/shared.lua",
    "permits/plain_acquire.lua"
);
script!(
    PLAIN_PERMITS_RELEASE,
    " flags=allow-oom",
    "release_shared.lua",
    "permits/shared.lua",
    "permits/plain_release.lua"
);
script!(
    EXPIRABLE_PERMITS_ACQUIRE,
    "",
    "acquire_shared.lua",
    "clock.lua",
    "permits/shared.lua",
    "permits/expirable_shared.lua",
    "permits/expirable_acquire.lua"
);
script!(
    EXPIRABLE_PERMITS_TAKE_OVER,
    " flags=allow-oom",
    "acquire_shared.lua",
    "clock.lua",
    "permits/shared.lua",
    "permits/expirable_shared.lua",
    "permits/expirable_take_over.lua"
);
script!(
    EXPIRABLE_PERMITS_RENEW,
    " flags=allow-oom",
    "clock.lua",
    "permits/shared.lua",
    "permits/expirable_shared.lua",
    "permits/expirable_renew.lua"
);
script!(
    EXPIRABLE_PERMITS_RELEASE,
    " flags=allow-oom",
    "release_shared.lua",
    "clock.lua",
    "permits/shared.lua",
    "permits/expirable_shared.lua",
    "permits/expirable_release.lua"
);
script!(
    MANAGE_PERMITS,
    " flags=allow-oom",
    "unchanged.lua",
    "clock.lua",
    "permits/shared.lua",
    "permits/expirable_shared.lua",
    "permits/manage.lua"
);
read_script!(INSPECT_PERMITS, "clock.lua", "permits/shared.lua", "permits/inspect.lua");
script!(CHANGE_LATCH, " flags=allow-oom", "unchanged.lua", "latch/shared.lua", "latch/change.lua");
read_script!(LATCH_COUNT, "latch/shared.lua", "latch/count.lua");

#[cfg(feature = "collections")]
pub(crate) use collections::*;

#[cfg(feature = "collections")]
mod collections {
    use super::{LazyLock, Script};

    read_script!(READ, "collections/read.lua");
    script!(READ_ANYWHERE, " flags=no-writes", "collections/read.lua");
    script!(GROW, "", "unchanged.lua", "collections/write.lua");
    script!(SHRINK, " flags=allow-oom", "unchanged.lua", "collections/write.lua");
    script!(
        DELETE,
        " flags=allow-oom",
        "unchanged.lua",
        "collections/announce.lua",
        "collections/delete.lua"
    );
    script!(ADD_TO_LONG, "", "unchanged.lua", "collections/add_to_long.lua");
    script!(SET_STRING, "", "unchanged.lua", "collections/change_string.lua");
    script!(REMOVE_STRING, " flags=allow-oom", "unchanged.lua", "collections/change_string.lua");
    script!(
        SET_FIELD,
        "",
        "unchanged.lua",
        "collections/announce.lua",
        "collections/change_field.lua"
    );
    script!(
        REMOVE_FIELD,
        " flags=allow-oom",
        "unchanged.lua",
        "collections/announce.lua",
        "collections/change_field.lua"
    );
    script!(REMOVE_AT, " flags=allow-oom", "unchanged.lua", "collections/remove_at.lua");
    script!(POP_IF, " flags=allow-oom", "unchanged.lua", "collections/pop_if.lua");
    script!(DELAY, "", "unchanged.lua", "clock.lua", "collections/delay.lua");
    script!(MOVE_DUE, " flags=allow-oom", "clock.lua", "collections/move_due.lua");
    script!(FIND_DUE, " flags=allow-oom", "collections/find_due.lua");
    script!(ACKNOWLEDGE_CLEAR, " flags=allow-oom", "collections/acknowledge_clear.lua");
    script!(ACKNOWLEDGE_DISABLE, " flags=allow-oom", "collections/acknowledge_disable.lua");
}
