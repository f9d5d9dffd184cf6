//! The words of `--nemesis`.

use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::nemesis::Nemesis;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Selection {
    None,
    One(Nemesis),
    Group(Group),
    /// Every fault that applies.
    All,
}

#[derive(Clone, Copy, Eq, PartialEq, ValueEnum)]
pub enum Group {
    /// Both pauses
    Pause,
    /// Every kill
    Kill,
    /// Both kills of a worker
    KillClient,
    /// Every kill of a server
    KillServer,
    /// Both clocks
    Clock,
}

impl Selection {
    /// `applicable` is what `all` stands for.
    pub fn nemeses(self, applicable: &[Nemesis]) -> Vec<Nemesis> {
        match self {
            Self::None => Vec::new(),
            Self::One(nemesis) => vec![nemesis],
            Self::Group(group) => {
                Nemesis::all().filter(|it| it.groups().contains(&group)).collect()
            }
            Self::All => applicable.to_vec(),
        }
    }
}

impl ValueEnum for Selection {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Selection>> = LazyLock::new(|| {
            let single = Nemesis::all().map(Selection::One);
            let groups = Group::value_variants().iter().copied().map(Selection::Group);
            [Selection::None]
                .into_iter()
                .chain(single)
                .chain(groups)
                .chain([Selection::All])
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::None => Some(PossibleValue::new("none").help("No fault")),
            Self::One(nemesis) => nemesis.to_possible_value(),
            Self::Group(group) => group.to_possible_value(),
            Self::All => Some(PossibleValue::new("all").help("Every fault that applies")),
        }
    }
}
