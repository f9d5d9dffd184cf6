//! The configuration and the command that start one server.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};

/// The name of the configuration file in a server's working folder.
pub const CONFIG: &str = "redis.conf";
/// Turns snapshots off, and lets a replica sync at once.
pub const IN_MEMORY: &str = "save \"\"\nrepl-diskless-sync-delay 0\n";

/// The settings that make a server listen on `address`, and dial from it.
pub fn listening_on(address: SocketAddr) -> String {
    let (ip, port) = (address.ip(), address.port());
    // Without `bind-source-addr` a proxy cannot tell which server is calling. Protected mode would
    // refuse every address but 127.0.0.1.
    format!("bind {ip}\nport {port}\nbind-source-addr {ip}\nprotected-mode no\n")
}

/// The arguments of a server whose working folder holds its [`CONFIG`].
pub fn arguments(is_sentinel: bool) -> Vec<String> {
    [format!("./{CONFIG}")].into_iter().chain(is_sentinel.then(|| "--sentinel".into())).collect()
}

/// The command that runs `program` in the folder `home`, with its output going to `log`.
pub fn command(program: &Path, home: &Path, is_sentinel: bool, log: File) -> io::Result<Command> {
    let mut command = Command::new(program);
    command.current_dir(home).args(arguments(is_sentinel));
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    Ok(command)
}
