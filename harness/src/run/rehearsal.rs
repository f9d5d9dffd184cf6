//! Has each driver take one lock, which is not recorded, to see what it calls it in Redis.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lockstorm_protocol::EventType;

use crate::db::Db;
use crate::net::Wire;
use crate::scenario::Scenario;
use crate::text::{distinct, listing};
use crate::worker::{Ask, SPARE_PROCESS, Worker};

const KEY: &str = "rehearsal";

/// `workers` has one worker of each driver. Returns any warnings.
pub(super) async fn learn_key_names(
    scenario: &Scenario,
    workers: &[Arc<Worker>],
    db: &mut Db,
    wire: &Wire,
) -> Result<Vec<String>> {
    let permanent = workers.iter().flat_map(|it| it.introduction.permanent_keys.clone());
    let (permanent, mut warnings, mut names) = (Vec::from_iter(permanent), Vec::new(), Vec::new());
    // The first driver goes last, since faults are aimed by the names that are learnt last.
    for worker in workers.iter().rev() {
        let (session, keys) = (worker.session(), [KEY.to_owned()]);
        let share = scenario.workload.exclusive_share().unwrap_or_default();
        let ask = Ask { wait: Duration::from_secs(1), share, ..Ask::default() };
        let acquire = session.acquire(SPARE_PROCESS, &keys, ask, pending());
        let answer = wire.rehearse(KEY, acquire).await?.message;
        db.learn_naming(KEY, &permanent, scenario.key_names()).await?;
        names.insert(0, format!("{:?}", db.stored_name("NAME")));
        if answer.kind == EventType::Ok {
            session.release(SPARE_PROCESS, &keys, Some(answer.id)).await?;
        } else {
            let cause = answer.error.unwrap_or_default();
            warnings.push(format!("Warning: the driver refused a free lock: {cause:.200?}"));
        }
        session.retire(SPARE_PROCESS, None).await?;
    }
    if !db.knows_the_keys() {
        warnings.push(
            "Warning: no key in database 0 has the lock's name in it, so leaks go unchecked"
                .to_owned(),
        );
    } else if let names @ [_, _, ..] = &distinct(names.into_iter())[..] {
        warnings.push(format!(
            "Warning: the drivers keep a lock under different keys, {}, so they may not exclude \
             each other; give them one prefix",
            listing(names.iter().cloned())
        ));
    }
    Ok(warnings)
}
