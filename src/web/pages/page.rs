//! One request for a page, and the parts of a page that depend on it.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use super::verb::Verb;
use crate::admin::Admin;
use crate::clock::{Moment, parse_span};
use crate::error::Result;
use crate::random;
use crate::web::Site;
use crate::web::form::Form;
use crate::web::html::{Html, Link, Show, html};
use crate::web::parts::{Table, card, choice, clipped};

pub(super) const ROWS: usize = 50;
/// Counting stops this far past the page.
const MOST_COUNTED: usize = 10_000;

/// The parts of a query that say what a page shows, and so last from one request to the next.
const LASTING: &[&str] = &[
    "in", "text", "value", "failed", "class", "id", "queue", "error", "batch", "lacks", "copy",
    "back", "span", "sort", "state", "page", "live",
];

pub(super) struct Page<'a> {
    pub site: &'a Site,
    pub admin: &'a Admin,
    pub form: &'a Form,
    pub here: Link,
    pub status: Cell<u16>,
    pub title: Cell<Html>,
    /// The number of the listing's last page, if this one lies beyond it.
    pub overshot: Cell<Option<usize>>,
    /// Tells this view of the page from any other, so that each of its buttons works once.
    view: String,
    /// How many buttons the page's rows have so far.
    row_buttons: Cell<u64>,
}

/// How many rows a listing has.
#[derive(Clone, Copy)]
pub(super) enum Total {
    Exactly(usize),
    /// Counting stopped here.
    AtLeast(usize),
}

impl<'a> Page<'a> {
    pub(super) fn new(site: &'a Site, path: &'static str, form: &'a Form) -> Self {
        let here = LASTING.iter().fold(Link::to(path), |link, name| {
            link.with(name, &form.get(name))
        });
        Self {
            site,
            admin: &site.admin,
            form,
            here,
            status: Cell::new(200),
            title: Cell::default(),
            overshot: Cell::default(),
            view: random::id(),
            row_buttons: Cell::new(0),
        }
    }

    pub(super) fn get(&self, name: &str) -> &'a str {
        self.form.get(name)
    }

    pub(super) fn is_live(&self) -> bool {
        !self.get("live").is_empty()
    }

    /// This page, without its reloads. A page that reloads has no boxes, since it would wipe them.
    pub(super) fn still(&self) -> Link {
        self.here.with("live", &"")
    }

    /// The title and its tools. The title must have no markup, since the tab gets it too.
    pub(super) fn heading(&self, title: &dyn Show, tools: &dyn Show) -> Html {
        self.title.set(html!("{}", title));
        let other = if self.is_live() {
            self.still()
        } else {
            self.here.with("live", &"on")
        };
        html!(
            "<div class=\"bar\"><h1 id=\"content\" tabindex=\"-1\">{}</h1>{}{}</div>\n",
            title,
            tools,
            choice(&other, "Live", self.is_live())
        )
    }

    /// A page that is one table.
    pub(super) fn listing(&self, title: &str, table: &Html, pager: Option<Html>) -> Html {
        let heading = self.heading(&title, &"");
        html!("{}{}{}", heading, card("", &"", table), pager)
    }

    /// A button that posts a change to `target`, unless the dashboard is read-only.
    pub(super) fn button(&self, verb: Verb, target: &Link) -> Option<Html> {
        self.post_form(verb, target, &Html::default(), &Html::default())
    }

    /// The same in the row of `name`. The page that follows is scrolled back to it.
    pub(super) fn row_button(&self, verb: Verb, target: &Link, name: &str) -> Option<Html> {
        let number = self.row_buttons.get();
        self.row_buttons.set(number + 1);
        let id = html!(" id=\"button-{}\"", number.to_string());
        let label = html!(" aria-label=\"{} {}\"", verb.name(), clipped(name, 80));
        self.post_form(verb, &target.with("button", &number), &id, &label)
    }

    /// The same for a queue, a process or a schedule on this page.
    pub(super) fn button_on(&self, verb: Verb, name: &str) -> Option<Html> {
        self.row_button(verb, &self.here.with("on", &name), name)
    }

    /// Where to go after a change: to this page, near the button that was pressed.
    pub(super) fn after_press(&self, note: &str) -> Link {
        // The button may have gone with its row, but the row before is still there.
        const MOST_IN_A_ROW: u64 = 2;
        let pressed = self.get("button").parse::<u64>().unwrap_or(0);
        let link = self.here.with("note", &note);
        match pressed.saturating_sub(MOST_IN_A_ROW) {
            0 => link,
            earlier => link.at_anchor(format!("button-{earlier}")),
        }
    }

    /// Where a form posts a change to `target`.
    pub(super) fn action(&self, verb: Verb, target: &Link) -> Link {
        target.with("do", &verb.name()).with("view", &self.view)
    }

    fn post_form(&self, verb: Verb, target: &Link, id: &Html, label: &Html) -> Option<Html> {
        if self.site.guard.read_only {
            return None;
        }
        if verb == Verb::Move && self.is_live() {
            return Some(choice(&self.still(), "Move…", false));
        }
        let queue = html!("<label><small>To queue</small> <input name=\"to\" required></label>");
        Some(html!(
            "<form{} method=\"post\" action=\"{}\">{}<button class=\"{}\"{}>{}</button></form>",
            id,
            self.action(verb, target),
            (verb == Verb::Move).then_some(queue),
            verb.tone(),
            label,
            verb.name()
        ))
    }

    /// How long ago or ahead it is. The exact time shows under the pointer.
    pub(super) fn when(&self, time: Option<SystemTime>) -> Option<Html> {
        let now = self.admin.now();
        let time = Moment::from(time?);
        let text = match (now - time).max(time - now).as_secs() {
            0 => html!("now"),
            seconds if time < now => html!("{} ago", Duration::from_secs(seconds)),
            seconds => html!("in {}", Duration::from_secs(seconds)),
        };
        Some(html!("<time title=\"{}\">{}</time>", time.iso8601(), text))
    }

    fn number(&self) -> usize {
        self.get("page").parse().unwrap_or(1).clamp(1, 10_000_000)
    }

    /// How many rows come before this page's.
    pub(super) fn skip(&self) -> usize {
        (self.number() - 1) * ROWS
    }

    /// Which rows of how many this page has, and the links to the other pages.
    pub(super) fn pager(&self, total: Total) -> Option<Html> {
        let (Total::Exactly(rows) | Total::AtLeast(rows)) = total;
        let number = self.number();
        let last = rows.div_ceil(ROWS).max(1);
        self.overshot.set((number > last).then_some(last));
        if rows == 0 {
            return None;
        }
        let step = |to: usize, label| choice(&self.here.with("page", &to), label, false);
        let (more, of_last) = match total {
            Total::Exactly(_) => ("", Some(html!(" of {}", last as u64))),
            Total::AtLeast(_) => (" or more", None),
        };
        let position = html!("Page {}{} · ", number as u64, of_last);
        let has_other_last = number != last && of_last.is_some();
        Some(html!(
            "<div class=\"bar pager\">{}{}<small>{}{}{} in all</small>{}{}</div>",
            (number > 1).then(|| step(1, "First")),
            (2..=last)
                .contains(&number)
                .then(|| step(number - 1, "Previous")),
            (last > 1 && number <= last).then_some(position),
            rows as u64,
            more,
            (number < last).then(|| step(number + 1, "Next")),
            has_other_last.then(|| step(last, "Last"))
        ))
    }

    /// This page's share of the items, and the links to the others.
    pub(super) fn share<'b, T>(&self, all: &'b [T]) -> (&'b [T], Option<Html>) {
        let rest = all.get(self.skip()..).unwrap_or_default();
        let pager = self.pager(Total::Exactly(all.len()));
        (&rest[..rest.len().min(ROWS)], pager)
    }

    /// The same for items that have to be read to be counted. `read` gives them to its argument,
    /// until that returns false.
    pub(super) fn count_while_showing<T>(
        &self,
        read: impl FnOnce(&mut dyn FnMut(T) -> bool) -> Result<()>,
        mut show: impl FnMut(T),
    ) -> Result<Total> {
        let shown = self.skip()..self.skip() + ROWS;
        let enough = shown.end + MOST_COUNTED;
        let mut met = 0;
        read(&mut |item| {
            if shown.contains(&met) {
                show(item);
            }
            met += 1;
            met < enough
        })?;
        Ok(if met < enough {
            Total::Exactly(met)
        } else {
            Total::AtLeast(met)
        })
    }

    /// The table, or what its being empty means. Past the last page it means nothing else.
    pub(super) fn table_or(&self, table: Table, meaning: &str, hint: &str) -> Html {
        if self.skip() > 0 {
            return table.or("Nothing more", "The list ends before this page.");
        }
        table.or(meaning, hint)
    }

    /// The value of a setting, which is the first unless another is given, and the links to them all.
    pub(super) fn choose<'b>(&self, name: &str, values: &[&'b str]) -> (&'b str, Html) {
        let given = values.iter().find(|&&value| value == self.get(name));
        let chosen = given.unwrap_or(&values[0]);
        let mut links = Html::default();
        for value in values {
            let link = self.here.with("page", &"").with(name, value);
            links.add(&choice(&link, value, value == chosen));
        }
        (chosen, links)
    }

    /// The same for a span of time.
    pub(super) fn span(&self, spans: &[&str]) -> (Duration, Html) {
        let (chosen, links) = self.choose("span", spans);
        (parse_span(chosen).unwrap_or_default(), links)
    }
}
