//! A page of headings, lists and tables, written once for HTML, Markdown and the terminal.

use console::style;
use maud::{Markup, html};

use super::table;
use crate::outcome::Outcome;
use crate::terminal::wrap;
use crate::text::plain;

#[derive(Clone)]
pub(super) struct Text {
    pub(super) words: String,
    /// Percent-encoded.
    pub(super) link: Option<String>,
    /// Colours what the words already say.
    pub(super) tone: Option<Outcome>,
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(words: T) -> Self {
        Self { words: plain(words.as_ref()), link: None, tone: None }
    }
}

pub(super) type Line = Vec<Text>;

pub(super) enum Block {
    Heading(Text),
    Paragraph(Line),
    List(Vec<Line>),
    /// The first row has the titles.
    Table(Vec<Vec<Line>>),
}

pub(super) fn to_html(blocks: &[Block]) -> Markup {
    let line = |line: &Line| {
        html! { @for Text { words, link, tone } in line {
            @let class = tone.map(|tone| crate::text::Name(tone).to_string());
            @if let Some(link) = link { a class=[class] href=(link) { (words) } }
            @else if class.is_some() { span class=[class] { (words) } }
            @else { (words) }
        } }
    };
    html! { @for block in blocks { @match block {
        Block::Heading(text) => h2 { (text.words) },
        Block::Paragraph(text) => p { (line(text)) },
        Block::List(items) => ul { @for item in items { li { (line(item)) } } },
        Block::Table(rows) => div.wide { table {
            thead { tr { @for title in &rows[0] { th scope="col" { (line(title)) } } } }
            tbody { @for row in &rows[1..] { tr {
                th scope="row" { (line(&row[0])) }
                @for cell in &row[1..] { td { (line(cell)) } }
            } } }
        } },
    } } }
}

pub(super) fn to_markdown(title: &str, blocks: &[Block]) -> String {
    let text = |Text { words, link, tone }: &Text| {
        let words = match tone {
            Some(Outcome::Broken | Outcome::Error) => format!("**{}**", escaped(words)),
            _ => escaped(words),
        };
        link.as_ref().map_or(words.clone(), |link| format!("[{words}]({link})"))
    };
    let line = |line: &Line| String::from_iter(line.iter().map(text));
    let row =
        |cells: &Vec<Line>| format!("| {} |\n", Vec::from_iter(cells.iter().map(line)).join(" | "));
    let block = |block: &Block| match block {
        Block::Heading(heading) => format!("\n## {}\n", text(heading)),
        Block::Paragraph(paragraph) => format!("\n{}\n", line(paragraph)),
        Block::List(items) => format!(
            "\n{}",
            String::from_iter(items.iter().map(|item| format!("- {}\n", line(item))))
        ),
        Block::Table(rows) => {
            format!(
                "\n{}|{}\n{}",
                row(&rows[0]),
                "---|".repeat(rows[0].len()),
                String::from_iter(rows[1..].iter().map(row))
            )
        }
    };
    format!("# {}\n{}", escaped(&plain(title)), String::from_iter(blocks.iter().map(block)))
}

fn escaped(words: &str) -> String {
    let mut text = String::new();
    for (index, letter) in words.char_indices() {
        match letter {
            '&' => text += "&amp;",
            '<' => text += "&lt;",
            '>' => text += "&gt;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => {
                text.extend(['\\', letter])
            }
            '-' | '+' | '=' if index == 0 && words.len() > 1 => text.extend(['\\', letter]),
            _ => text.push(letter),
        }
    }
    text
}

pub(super) fn to_terminal(blocks: &[Block]) -> String {
    let text = |Text { words, tone, .. }: &Text| {
        tone.map_or(words.clone(), |tone| table::toned(words, tone))
    };
    let line = |line: &Line| String::from_iter(line.iter().map(text));
    let block = |block: &Block| match block {
        Block::Heading(heading) => format!("\n{}\n", style(&heading.words).bold()),
        Block::Paragraph(paragraph) => wrap(&line(paragraph)),
        Block::List(items) => items.iter().map(|item| wrap(&format!("  {}", line(item)))).collect(),
        Block::Table(rows) => {
            table::grid(&Vec::from_iter(
                rows.iter().map(|row| Vec::from_iter(row.iter().map(line))),
            )) + "\n"
        }
    };
    blocks.iter().map(block).collect()
}
