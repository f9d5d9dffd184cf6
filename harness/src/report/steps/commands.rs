//! Chooses the few commands that tell a violation, out of those that were kept around it.

use std::collections::BTreeMap;

use super::operations::Operation;
use crate::store::StoredCommand;

/// How many of a key's last writes are shown, where no operation of a violation has any.
const LAST_WRITES: usize = 3;

/// Returns the commands by which `operation` most likely took effect: one for each node if the
/// nodes are `independent`, and else the last one or two.
pub(super) fn of_operation<'a>(
    operation: &Operation,
    commands: &[&'a StoredCommand],
    others: &[&Operation],
    independent: bool,
) -> Vec<&'a StoredCommand> {
    // An operation that succeeded did so by a reply that came in time.
    let is_own = |command: &&StoredCommand| {
        operation.covers(command) && (!operation.is_ok || command.time() <= operation.completed)
    };
    let own = Vec::from_iter(commands.iter().copied().filter(is_own));
    let is_shared = |command: &StoredCommand| {
        others.iter().any(|other| other.lines != operation.lines && other.covers(command))
    };
    let likelihood = |command: &&StoredCommand| {
        let is_token = |reply: &String| {
            let mut numbers = reply.split(|it: char| !it.is_ascii_digit());
            numbers.any(|number| operation.tokens.iter().any(|it| it.to_string() == number))
        };
        (
            !operation.is_ok || !(command.is_in_doubt() || command.failed),
            command.reply.as_ref().is_some_and(is_token),
            command.has_deleted() == (operation.f == "release"),
            !operation.is_ok || command.may_have_written(),
            command.time(),
        )
    };
    if independent {
        let mut by_node = BTreeMap::<&str, Vec<&StoredCommand>>::new();
        own.iter().for_each(|command| by_node.entry(&command.node).or_default().push(command));
        return by_node
            .into_values()
            .filter_map(|it| it.into_iter().max_by_key(likelihood))
            .collect();
    }
    let Some(last) = own.iter().copied().max_by_key(likelihood) else { return Vec::new() };
    // A lock that checks and then writes has its defect between two commands.
    let before = own.iter().copied().rfind(|command| command.time() <= last.sent);
    let first = before.filter(|command| {
        command.node == last.node
            && command.command.first() != last.command.first()
            && !(command.failed || command.calls_a_script() || last.calls_a_script())
            && command.command.get(1) == last.command.get(1)
            && !is_shared(command)
    });
    first.into_iter().chain([last]).collect()
}

/// Returns the first deletion on a node of `grant` that can have run after it, and by `end`.
pub(super) fn deletion_after<'a>(
    grant: &[&StoredCommand],
    end: u64,
    commands: &[&'a StoredCommand],
) -> Option<&'a StoredCommand> {
    commands.iter().copied().find(|command| {
        let follows = |own: &&StoredCommand| own.node == command.node && own.time() <= command.sent;
        command.has_deleted() && command.sent <= end && grant.iter().any(follows)
    })
}

/// Returns the last deletion that can have run between two grants by one node. On a busy machine
/// all three are often in flight together.
pub(super) fn deletion_among<'a>(
    grant: &[&StoredCommand],
    later: &[&StoredCommand],
    commands: &[&'a StoredCommand],
) -> Option<&'a StoredCommand> {
    commands.iter().copied().rfind(|it| {
        it.has_deleted()
            && grant.iter().any(|own| own.node == it.node && own.sent <= it.time())
            && later.iter().any(|own| own.node == it.node && it.sent <= own.time())
    })
}

/// Returns a key's last writes before `time`, and the last whose reply never came.
pub(super) fn last_before<'a>(time: u64, commands: &[&'a StoredCommand]) -> Vec<&'a StoredCommand> {
    let writes =
        commands.iter().copied().rev().filter(|it| it.time() <= time && it.may_have_written());
    // One whose reply was dropped is known to have run.
    let dropped = writes.clone().find(|command| command.dropped);
    let in_doubt = dropped.or_else(|| writes.clone().find(|command| command.is_in_doubt()));
    let mut chosen = Vec::from_iter(in_doubt);
    for command in writes {
        // Waiters send the same script again and again.
        let is_alike = |other: &&StoredCommand| {
            other.command.iter().take(2).eq(command.command.iter().take(2))
        };
        if chosen.len() < LAST_WRITES && !chosen.iter().any(is_alike) {
            chosen.push(command);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(name: &str, node: &str, sent: u64, answered: u64) -> StoredCommand {
        let (command, node, reply) = (vec![name.into()], node.into(), Some("1".into()));
        StoredCommand { sent, answered: Some(answered), node, command, reply, ..Default::default() }
    }

    #[test]
    fn a_deletion_in_flight_with_two_grants_counts_only_if_one_node_made_both() {
        let (first, second) = (command("SET", "n1", 2, 7), command("SET", "n1", 6, 9));
        let (rightful, blind) = (command("DEL", "n1", 1, 3), command("DEL", "n1", 4, 8));
        let all = [&rightful, &first, &blind, &second];
        assert_eq!(deletion_after(&[&first], 9, &all), None);
        assert_eq!(deletion_among(&[&first], &[&second], &all), Some(&blind));
        assert_eq!(deletion_among(&[&first], &[&command("SET", "n2", 6, 9)], &all), None);
    }
}
