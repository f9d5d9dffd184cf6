//! The driver's standard output, which carries one message a line.

use std::io::{self, Write};

use lockstorm_protocol::driver::Message;

pub(super) fn send(message: &Message) {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    // If the harness no longer listens, the end of input follows.
    _ = io::stdout().lock().write_all(&line);
}
