use super::*;
use crate::setup::{Lock, Topology};

const KEY: &[u8] = b"lock:1";

fn ledger(lock: Lock, topology: Topology) -> Ledger {
    Ledger::new(&Setup::new(lock, topology))
}

fn call(copy: usize, words: &str) -> Call {
    Call { copy, words: words.split(' ').map(|word| word.as_bytes().to_vec()).collect() }
}

fn take(ledger: &mut Ledger, node: usize, copy: usize) {
    ledger.now += 10;
    let call = call(copy, &format!("SET lock:1 owner-of-{copy} NX PX 2000"));
    ledger.see_new(node, 0, KEY, Some(&call));
    ledger.see_call(&call, false);
}

fn endings(mut ledger: Ledger) -> Vec<(String, Ending, bool)> {
    ledger.now += 10;
    ledger.close();
    ledger.finished.sort_by_key(|hold| hold.taking.taken);
    ledger
        .finished
        .iter()
        .map(|it| (it.taking.copy.clone(), it.ending, it.outlived_its_key()))
        .collect()
}

#[test]
fn an_expired_hold_outlives_its_key_only_if_its_copy_uses_it_again() {
    for (late, has_outlived) in [
        (call(0, "EVALSHA abc 1 lock:1 owner-of-0"), true),
        (call(0, "DEL lock:1"), true),
        (call(0, "SET lock:1 owner-of-0 NX PX 2000"), false),
        (call(2, "EVALSHA abc 1 lock:1 owner-of-0"), false),
    ] {
        let mut ledger = ledger(Lock::REENTRANT, Topology::Standalone);
        take(&mut ledger, 0, 0);
        ledger.see_gone(0, KEY, Ending::Expired);
        take(&mut ledger, 0, 1);
        ledger.see_call(&late, false);
        let expected =
            [("w1".into(), Ending::Expired, has_outlived), ("w2".into(), Ending::Open, false)];
        assert_eq!(endings(ledger), expected);
    }
}

#[test]
fn a_grant_by_a_second_primary_overlaps_unless_the_first_was_released_there() {
    for is_released in [false, true] {
        let mut ledger = ledger(Lock::REENTRANT, Topology::Sentinel);
        take(&mut ledger, 0, 0);
        if is_released {
            ledger.see_new(1, 0, KEY, None);
            assert!(ledger.see_deleted(1, KEY, Some(0)));
        }
        take(&mut ledger, 1, 1);
        assert_eq!(endings(ledger)[0].2, !is_released);
    }
}

#[test]
fn on_independent_servers_only_a_majority_is_a_hold() {
    let mut ledger = ledger(Lock::REDLOCK, Topology::Independent);
    [(0, 0), (1, 1), (2, 0), (3, 1), (4, 1)]
        .into_iter()
        .for_each(|(node, copy)| take(&mut ledger, node, copy));
    assert_eq!(Vec::from_iter(ledger.held().map(|it| it.copy)), [1]);
    ledger.see_gone(3, KEY, Ending::Lost);
    assert_eq!(endings(ledger), [("w2".into(), Ending::Lost, false)]);
}

#[test]
fn a_deletion_by_another_copy_is_no_release() {
    let mut ledger = ledger(Lock::REENTRANT, Topology::Standalone);
    take(&mut ledger, 0, 0);
    ledger.see_call(&call(1, "SET lock:1 owner-of-1 NX"), false);
    assert!(ledger.is_waiting(1) && ledger.is_contended);
    assert!(!ledger.see_deleted(0, KEY, Some(1)));
    assert!(!ledger.is_waiting(1));
    assert_eq!(endings(ledger), [("w1".into(), Ending::Deleted, false)]);
}

#[test]
fn quick_holds_do_not_decide_the_usual_length() {
    let mut ledger = ledger(Lock::REENTRANT, Topology::Standalone);
    for length in [1, 1, 50, 1, 1, 50] {
        take(&mut ledger, 0, 0);
        ledger.now += length;
        ledger.see_deleted(0, KEY, Some(0));
    }
    assert_eq!(ledger.usual_hold(), Some(Duration::from_nanos(50)));
}

#[test]
fn keys_that_are_left_to_expire_take_no_more_memory_in_the_end() {
    let mut ledger = ledger(Lock::REENTRANT, Topology::Standalone);
    for number in 0..MOST_LAPSED + 5 {
        let key = format!("lock:{number}").into_bytes();
        ledger.see_new(0, 0, &key, Some(&call(0, "SET")));
        ledger.see_gone(0, &key, Ending::Expired);
    }
    assert_eq!((ledger.keys(), ledger.lapsed.len(), ledger.finished.len()), (0, MOST_LAPSED, 5));
}
