//! One real server, on a loopback address of its own.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use redis::{FromRedisValue, InfoDict, RedisResult};
use tempfile::TempDir;

use crate::PATIENCE;

/// A Redis or Valkey process.
pub struct Server {
    address: SocketAddr,
    home: TempDir,
    is_sentinel: bool,
    process: Option<Child>,
    login: String,
}

static BINARY: LazyLock<PathBuf> = LazyLock::new(find_binary);

/// The same places that the harness looks in.
fn find_binary() -> PathBuf {
    let given = std::env::var_os("LOCKSTORM_REDIS_BIN").map(PathBuf::from);
    let cached = dirs::cache_dir().map(|cache| cache.join("lockstorm/redis/bin/redis-server"));
    let candidates = ["redis-server", "valkey-server"].map(PathBuf::from).into_iter().chain(cached);
    let recent = |path: &PathBuf| {
        let banner = Command::new(path)
            .arg("--version")
            .output()
            .ok()
            .and_then(|output| String::from_utf8(output.stdout).ok());
        banner.and_then(|banner| banner.split_once(" v=")?.1.split('.').next()?.parse::<u32>().ok())
            >= Some(7)
    };
    given
        .or_else(|| candidates.into_iter().find(recent))
        .expect("these tests need Redis 7 or later: run scripts/setup")
}

/// A port that is free on `ip`.
pub fn free_port(ip: Ipv4Addr) -> u16 {
    TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap().port()
}

impl Server {
    /// Starts a server with no persistence.
    pub fn start() -> Self {
        Self::with(|_| String::new())
    }

    /// Starts a server with more lines of configuration, made from its address.
    pub fn with(config: impl FnOnce(Ipv4Addr) -> String) -> Self {
        Self::create(false, |ip| format!("save \"\"\nrepl-diskless-sync-delay 0\n{}", config(ip)))
    }

    pub(crate) fn create(is_sentinel: bool, config: impl FnOnce(Ipv4Addr) -> String) -> Self {
        let ip = Ipv4Addr::new(
            127,
            rand::random_range(1..255),
            rand::random(),
            rand::random_range(100..255),
        );
        let placeholder = TcpListener::bind((ip, 0)).unwrap();
        let address = placeholder.local_addr().unwrap();
        let home = TempDir::new().unwrap();
        let common = format!(
            "bind {ip}\nport {}\nbind-source-addr {ip}\nprotected-mode no\n",
            address.port()
        );
        fs::write(home.path().join("redis.conf"), common + &config(ip) + "\n").unwrap();
        drop(placeholder);
        let mut server = Self { address, home, is_sentinel, process: None, login: String::new() };
        server.restart();
        server
    }

    /// Kills the server, as a crash would.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// Starts the server again on its address, with no data.
    pub fn restart(&mut self) {
        self.stop();
        let log = self.home.path().join("log");
        let mut command = Command::new(&*BINARY);
        command
            .current_dir(self.home.path())
            .arg("./redis.conf")
            .args(self.is_sentinel.then_some("--sentinel"));
        let output = fs::File::create(&log).unwrap();
        let process =
            command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output).spawn();
        self.process = Some(process.unwrap());
        let deadline = Instant::now() + PATIENCE;
        while self.try_ask::<()>(&["PING"]).is_err_and(|error| error.is_io_error()) {
            assert!(
                Instant::now() < deadline,
                "the server did not start:\n{}",
                fs::read_to_string(&log).unwrap()
            );
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Sets the default user's password, and uses it for this handle's own commands.
    pub fn require_password(&mut self, password: &str) {
        self.run(&format!("ACL SETUSER default >{password}"));
        self.login = format!("default:{password}@");
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its address as configuration files write it.
    pub fn host_and_port(&self) -> String {
        format!("{} {}", self.address.ip(), self.address.port())
    }

    /// Its URL, with no credentials.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Its working directory.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// A new connection, for a test that plays another client. It has no read timeout, since with
    /// one a read fails whenever another test's child process ends.
    pub fn connect(&self) -> RedisResult<redis::Connection> {
        redis::Client::open(format!("redis://{}{}", self.login, self.address))?.get_connection()
    }

    /// Sends one command.
    pub fn try_ask<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(words).query(&mut self.connect()?)
    }

    /// Sends one command, whose words are separated by white space.
    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_ask(&Vec::from_iter(command.split_whitespace())).expect(command)
    }

    /// Sends one command, and ignores its reply.
    #[track_caller]
    pub fn run(&self, command: &str) {
        self.ask(command)
    }

    /// One field of `INFO`, or nothing.
    pub fn info(&self, field: &str) -> String {
        self.try_ask::<InfoDict>(&["INFO", "all"])
            .ok()
            .and_then(|info| info.get(field))
            .unwrap_or_default()
    }

    /// How many scripts it has been sent.
    pub fn scripts_run(&self) -> u64 {
        let calls = |field| {
            self.info(field).split(['=', ',']).nth(1).map_or(0, |calls| calls.parse().unwrap())
        };
        calls("cmdstat_eval") + calls("cmdstat_evalsha")
    }

    /// How many errors with this code it has answered.
    pub fn errors(&self, code: &str) -> u64 {
        let count = self.info(&format!("errorstat_{code}"));
        count.strip_prefix("count=").map_or(0, |count| count.parse().unwrap())
    }

    /// Its keys, sorted, less the token counters, which stay for good.
    pub fn lock_keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.ask("KEYS *");
        keys.retain(|key| !key.starts_with("redisson_lock_token:"));
        keys.sort();
        keys
    }

    /// The lock channels that have a subscriber, sharded or not.
    pub fn channels(&self) -> Vec<String> {
        [self.ask::<Vec<String>>("PUBSUB CHANNELS redisson*"), self.ask("PUBSUB SHARDCHANNELS")]
            .concat()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
