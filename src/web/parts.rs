//! The pieces that pages are made of. A `tone` is one of the style sheet's colours.

use super::html::{Html, Link, Show, html};

pub(super) struct Table {
    /// The headings. One that starts with `>` aligns right. One with `~` wraps its text, and so does
    /// one with `-`, which on a phone shares its line with others.
    columns: Vec<&'static str>,
    rows: Html,
}

impl Table {
    pub(super) fn new(columns: &[&'static str]) -> Self {
        Self {
            columns: columns.to_vec(),
            rows: Html::default(),
        }
    }

    pub(super) fn row(&mut self, cells: &[&dyn Show]) {
        let mut row = Html::default();
        for ((class, name), cell) in self.columns.iter().map(|column| heading(column)).zip(cells) {
            row.add(&html!(
                "<td class=\"{}\" data-name=\"{}\">{}</td>",
                class,
                name,
                cell
            ));
        }
        self.rows.add(&html!("<tr>{}</tr>\n", row));
    }

    /// The table, or with no rows what that means and what would fill it.
    pub(super) fn or(self, meaning: &str, hint: &str) -> Html {
        if self.rows.is_empty() {
            return empty(meaning, hint);
        }
        let mut head = Html::default();
        for (class, name) in self.columns.iter().map(|column| heading(column)) {
            let unnamed = name
                .is_empty()
                .then(|| html!("<span class=\"unseen\">Actions</span>"));
            head.add(&html!("<th class=\"{}\">{}{}</th>", class, name, unnamed));
        }
        html!(
            "<table><thead><tr>{}</tr></thead>\n{}</table>",
            head,
            self.rows
        )
    }
}

fn heading(column: &str) -> (&str, &str) {
    match column.split_at_checked(1) {
        Some((">", name)) => ("end", name),
        Some(("-", name)) => ("name", name),
        Some(("~", name)) => ("wide", name),
        _ => ("", column),
    }
}

pub(super) fn empty(meaning: &str, hint: &str) -> Html {
    html!("<p class=\"empty\"><b>{}</b>{}</p>", meaning, hint)
}

/// A card. An empty title is left out.
pub(super) fn card(title: &str, aside: &dyn Show, content: &Html) -> Html {
    let title = (!title.is_empty()).then(|| html!("<h2>{}<small>{}</small></h2>", title, aside));
    html!("<section>{}{}</section>\n", title, content)
}

pub(super) fn tile(link: &Link, label: &str, value: &dyn Show) -> Html {
    link.around(&html!("<small>{}</small><b>{}</b>", label, value))
}

pub(super) fn tag(tone: &str, text: &str) -> Html {
    html!(" <span class=\"tag {}\">{}</span>", tone, text)
}

pub(super) fn note(tone: &str, text: &dyn Show) -> Html {
    html!(
        "<div class=\"note {}\" role=\"status\">{}</div>",
        tone,
        text
    )
}

/// A link that looks like a button.
pub(super) fn choice(link: &Link, label: &str, is_current: bool) -> Html {
    html!(
        "<a class=\"button\" href=\"{}\"{}>{}</a>",
        link,
        current(is_current),
        label
    )
}

pub(super) fn current(is_current: bool) -> Option<Html> {
    is_current.then(|| html!(" aria-current=\"true\""))
}

/// A count that is coloured unless it is zero.
pub(super) fn alarming(tone: &str, count: u64) -> Html {
    html!(
        "<span class=\"{}\">{}</span>",
        if count > 0 { tone } else { "" },
        count
    )
}

/// The start of a text of any length.
pub(super) fn clipped(text: &str, most_letters: usize) -> Html {
    match text.char_indices().nth(most_letters) {
        Some((end, _)) => html!("{}…", &text[..end]),
        None => html!("{}", text),
    }
}

/// A job's class, which may be missing or empty.
pub(super) fn class_name(class: Option<&str>, most_letters: usize) -> Html {
    match class {
        None => html!("Not a job"),
        Some(class) if class.trim().is_empty() => html!("(no class)"),
        Some(class) => clipped(class, most_letters),
    }
}

/// As in `1 job` or `1,250 jobs`.
pub(super) fn counted(count: u64, thing: &str) -> Html {
    html!("{} {}{}", count, thing, (count != 1).then_some("s"))
}

/// The first few of some names, and how many more there are.
pub(super) fn some_of(names: &[impl Show]) -> Html {
    const SHOWN: usize = 5;
    let mut list = Html::default();
    for name in names.iter().take(SHOWN) {
        let comma = (!list.is_empty()).then_some(", ");
        list.add(&html!("{}{}", comma, name));
    }
    if names.len() > SHOWN {
        list.add(&html!(" and {} more", (names.len() - SHOWN) as u64));
    }
    list
}
