//! The Lua scripts. All but the forced unlocks are safe to send twice.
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

script!(ACQUIRE, "", "grant.lua", "acquire.lua");
script!(FAIR_ACQUIRE, "", "grant.lua", "queue.lua", "fair_acquire.lua");
script!(RAISE_TOKEN, "", "raise_token.lua");
script!(RENEW, " flags=allow-oom", "renew.lua");
script!(SET_COUNT, " flags=allow-oom", "set_count.lua");
script!(RELEASE, " flags=allow-oom", "free.lua", "release.lua");
script!(FAIR_RELEASE, " flags=allow-oom", "free.lua", "queue.lua", "fair_release.lua");
script!(INSPECT, " flags=allow-oom", "inspect.lua");
script!(FORCE_UNLOCK, " flags=allow-oom", "force_unlock.lua");
script!(FAIR_FORCE_UNLOCK, " flags=allow-oom", "queue.lua", "fair_force_unlock.lua");
