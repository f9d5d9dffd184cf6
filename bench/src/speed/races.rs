//! The locks against their peers. Contestants take turns, and a ratio is that of one round's
//! heats, so whatever else the machine does strikes both of its sides.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lockstorm_locks::{Client, ClientBuilder, RedLock};
use lockstorm_testbed::{Cluster, MASTER_NAME, Server};
use serde_json::json;

use super::contestants::Contestant;
use super::foreign::Foreign;
use super::heat::{Course, HEAT, Heat};
use super::{Arguments, Row, middle, rounded};

const OURS: &str = "lockstorm";
const FENCED: &str = "lockstorm, tokens";
const EIGHT_CLIENTS: &str = "lockstorm, 8 clients";
const ONE_SLOT: &str = "lockstorm, one slot";
const REDISSON: &str = "Redisson";
const RSLOCK: &str = "rslock";
const RSLOCK_QUICK: &str = "rslock, 2 ms retry";
const NO_DELAY: &str = "replica_acks(0)";
pub(super) const ALONE: Course = Course { tasks: 1, keys: 1, hold: Duration::ZERO };
const PARALLEL: Course = Course { tasks: 64, keys: 64, ..ALONE };

/// Each contestant's heats, by round.
struct Race(Vec<(&'static str, Vec<Heat>)>);

impl Race {
    async fn run(
        servers: &[Server],
        contestants: Vec<(&'static str, Contestant)>,
        course: Course,
        length: Duration,
        rounds: u32,
    ) -> Result<Self> {
        let mut race = Self(Vec::new());
        for (name, contestant) in &contestants {
            contestant
                .run(Course { hold: Duration::ZERO, keys: course.tasks, ..course }, HEAT / 10)
                .await?;
            race.0.push((name, Vec::new()));
        }
        for round in 0..rounds as usize {
            for index in (0..contestants.len()).map(|turn| (turn + round) % contestants.len()) {
                let before = server_seconds(servers)?;
                let mut heat = contestants[index].1.run(course, length).await?;
                heat.server_seconds = server_seconds(servers)? - before;
                race.0[index].1.push(heat);
            }
        }
        Ok(race)
    }

    fn figures(&self, name: &str, figure: fn(&Heat) -> f64) -> Vec<f64> {
        self.0
            .iter()
            .filter(|(own, _)| *own == name)
            .flat_map(|(_, heats)| heats)
            .map(figure)
            .collect()
    }

    /// `merit` is higher for the better heat.
    fn ratio(
        &self,
        case: &'static str,
        [ours, peer]: [&str; 2],
        target: Option<f64>,
        merit: fn(&Heat) -> f64,
    ) -> Row {
        let rounds = self.figures(ours, merit).into_iter().zip(self.figures(peer, merit));
        Row::new(case, rounds.map(|(ours, theirs)| ours / theirs).collect(), target, peer)
    }

    /// A row against Redisson, if it raced.
    fn against_redisson(&self, case: &'static str, merit: fn(&Heat) -> f64) -> Option<Row> {
        let has_raced = self.0.iter().any(|(name, _)| *name == REDISSON);
        has_raced.then(|| self.ratio(case, [OURS, REDISSON], None, merit))
    }

    /// Adds every contestant's figures to `row`.
    fn described(&self, row: Row) -> Row {
        self.0.iter().fold(row, |row, (name, _)| {
            let median = |figure| rounded(middle(&mut self.figures(name, figure)));
            row.with(
                name,
                json!({
                    "grants_per_s": median(Heat::rate).round(),
                    "p50_ms": median(|heat| heat.wait_ms(0.5)),
                    "p99_ms": median(|heat| heat.wait_ms(0.99)),
                    "fairness": median(Heat::fairness),
                    "cpu_us": median(|heat| heat.micros_per_grant(heat.client_seconds)),
                    "server_cpu_us": median(|heat| heat.micros_per_grant(heat.server_seconds)),
                }),
            )
        })
    }
}

/// The servers' processor time so far.
fn server_seconds(servers: &[Server]) -> Result<f64> {
    let fields =
        servers.iter().flat_map(|it| ["used_cpu_user", "used_cpu_sys"].map(|f| it.info(f)));
    Ok(fields.map(|seconds| seconds.parse::<f64>()).sum::<Result<f64, _>>()?)
}

async fn field(server: &Server, arguments: &Arguments) -> Result<Vec<(&'static str, Contestant)>> {
    let urls = [server.url()];
    let mut field = vec![
        (OURS, Contestant::Ours(vec![Client::connect(&urls[0]).await?])),
        (RSLOCK, Contestant::rslock(&urls, None)),
    ];
    let redis_py = arguments.python.as_ref().map(|python| Foreign::redis_py(python, &urls[0]));
    for (name, peer) in
        [("redis-py", redis_py.transpose()?), (REDISSON, Foreign::redisson(&urls[0])?)]
    {
        field.extend(peer.map(|peer| (name, Contestant::Foreign(Arc::new(peer)))));
    }
    Ok(field)
}

async fn uncontended(server: &Server, course: Course, arguments: &Arguments) -> Result<Race> {
    let mut field = field(server, arguments).await?;
    field.push((FENCED, Contestant::OursFenced(Client::connect(&server.url()).await?)));
    field.push(("two bare EVALSHA", Contestant::ceiling(&server.url()).await?));
    Race::run(slice::from_ref(server), field, course, HEAT, arguments.rounds).await
}

pub(super) async fn single(arguments: &Arguments) -> Result<Vec<Row>> {
    let server = Server::start();
    let race = uncontended(&server, ALONE, arguments).await?;
    let mut row = race.described(race.ratio("single", [OURS, RSLOCK], Some(0.95), Heat::rate));
    let ours = Contestant::Ours(vec![Client::connect(&server.url()).await?]);
    let reads = || server.info("total_reads_processed").parse::<f64>();
    let (before, heat) = (reads()?, ours.run(ALONE, HEAT).await?);
    row.figures[OURS]["round_trips"] =
        (((reads()? - before) / heat.grants() as f64 * 100.0).round() / 100.0).into();
    Ok([row].into_iter().chain(race.against_redisson("single-java", Heat::rate)).collect())
}

pub(super) async fn parallel(arguments: &Arguments) -> Result<Vec<Row>> {
    let race = uncontended(&Server::start(), PARALLEL, arguments).await?;
    let rows = [
        race.described(race.ratio("parallel", [OURS, RSLOCK], Some(1.1), Heat::rate)),
        race.ratio("parallel-tokens", [FENCED, RSLOCK], None, Heat::rate),
    ];
    Ok(rows.into_iter().chain(race.against_redisson("parallel-java", Heat::rate)).collect())
}

/// Only keys in one slot can share a script call. rslock has a server of its own, with no Cluster.
pub(super) async fn parallel_cluster(arguments: &Arguments) -> Result<Vec<Row>> {
    let (Cluster { low, high, replica }, server) = (Cluster::start().await, Server::start());
    let builder = ClientBuilder::cluster([low.url()]);
    let field = vec![
        (OURS, Contestant::Ours(vec![builder.clone().connect().await?])),
        (ONE_SLOT, Contestant::Ours(vec![builder.name_prefix("{b}").connect().await?])),
        (RSLOCK, Contestant::rslock(&[server.url()], None)),
    ];
    let servers = [low, high, replica, server];
    let race = Race::run(&servers, field, PARALLEL, HEAT, arguments.rounds).await?;
    Ok(vec![
        race.described(race.ratio("parallel-cluster", [OURS, RSLOCK], None, Heat::rate)),
        race.ratio("parallel-one-slot", [ONE_SLOT, RSLOCK], None, Heat::rate),
    ])
}

pub(super) async fn contended(arguments: &Arguments) -> Result<Vec<Row>> {
    let (server, mut clients) = (Server::start(), Vec::new());
    let mut field = field(&server, arguments).await?;
    for _ in 0..8 {
        clients.push(Client::connect(&server.url()).await?);
    }
    field.push((EIGHT_CLIENTS, Contestant::Ours(clients)));
    field.push((RSLOCK_QUICK, Contestant::rslock(&[server.url()], Some(Duration::from_millis(2)))));
    let course = Course { tasks: 64, keys: 1, hold: Duration::from_millis(1) };
    let race =
        Race::run(slice::from_ref(&server), field, course, HEAT * 2, arguments.rounds).await?;
    let promptness = |heat: &Heat| 1.0 / heat.wait_ms(0.99);
    let rows = [
        race.described(race.ratio("contended-p99", [OURS, RSLOCK], Some(10.0), promptness)),
        race.ratio("contended-rate", [OURS, RSLOCK], Some(1.0), Heat::rate),
        race.ratio("contended-p99-8", [EIGHT_CLIENTS, RSLOCK], Some(10.0), promptness),
        race.ratio("contended-rate-8", [EIGHT_CLIENTS, RSLOCK], Some(1.0), Heat::rate),
    ];
    Ok(rows.into_iter().chain(race.against_redisson("contended-java", promptness)).collect())
}

pub(super) async fn redlock(arguments: &Arguments) -> Result<Vec<Row>> {
    let servers = [(); 5].map(|()| Server::start());
    let urls = servers.each_ref().map(Server::url);
    let field = vec![
        (OURS, Contestant::OurRedLock(RedLock::connect(urls.clone()).await?)),
        (RSLOCK, Contestant::rslock(&urls, None)),
    ];
    let race = Race::run(&servers, field, ALONE, HEAT, arguments.rounds).await?;
    Ok(vec![race.described(race.ratio("redlock", [OURS, RSLOCK], Some(1.0), Heat::rate))])
}

/// The default on Sentinel against the same client with no lock-delay. Both take tokens, since a
/// token from the server's time takes one more command.
pub(super) async fn lock_delay(arguments: &Arguments) -> Result<Vec<Row>> {
    let primary = Server::start();
    let _replica = Server::replica_of(&primary.host_and_port()).await;
    let sentinels = [(); 3].map(|()| Server::sentinel_of(&primary, 2));
    let builder = ClientBuilder::sentinel(MASTER_NAME, sentinels.iter().map(Server::url));
    let field = vec![
        (OURS, Contestant::OursFenced(builder.clone().connect().await?)),
        (NO_DELAY, Contestant::OursFenced(builder.replica_acks(0).connect().await?)),
    ];
    let mut rows = Vec::new();
    for (case, course) in [("delay-single", ALONE), ("delay-parallel", PARALLEL)] {
        let servers = slice::from_ref(&primary);
        let race = Race::run(servers, field.clone(), course, HEAT, arguments.rounds).await?;
        rows.push(race.described(race.ratio(case, [OURS, NO_DELAY], Some(0.9), Heat::rate)));
    }
    Ok(rows)
}
