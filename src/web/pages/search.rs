//! The boxes above a list of jobs, and the filter that they stand for.

use super::Page;
use crate::admin::Filter;
use crate::web::html::{Html, html};
use crate::web::parts::choice;

struct Condition {
    /// In a query.
    name: &'static str,
    label: &'static str,
    /// What people type or paste is trimmed. What only links set is exact, and has no box until then.
    is_typed: bool,
    add: fn(Filter, &str) -> Filter,
}

const CONDITIONS: &[Condition] = &[
    Condition {
        name: "text",
        label: "Arguments, error, class or id",
        is_typed: true,
        add: |mut filter, text| {
            filter.search = Some(text.to_owned());
            filter
        },
    },
    Condition {
        name: "value",
        label: "Whole argument",
        is_typed: true,
        add: |filter, value| filter.value(value),
    },
    Condition {
        name: "class",
        label: "Class",
        is_typed: true,
        add: |filter, class| filter.class(class),
    },
    Condition {
        name: "id",
        label: "Job id",
        is_typed: true,
        add: |filter, id| filter.id(id),
    },
    Condition {
        name: "queue",
        label: "Queue",
        is_typed: false,
        add: |filter, name| filter.queue(name),
    },
    Condition {
        name: "error",
        label: "Error class",
        is_typed: false,
        add: |filter, class| filter.error(class),
    },
    Condition {
        name: "batch",
        label: "Batch",
        is_typed: false,
        add: |filter, id| filter.batch(id),
    },
    Condition {
        name: "lacks",
        label: "Has no",
        is_typed: false,
        add: |mut filter, fields| {
            filter.lacks_class = fields.contains("class");
            filter.lacks_error_class = fields.contains("error");
            filter
        },
    },
    Condition {
        name: "failed",
        label: "Has failed",
        is_typed: false,
        add: |mut filter, _| {
            filter.has_failed = true;
            filter
        },
    },
];

/// What the rows mark in their arguments and errors.
pub(super) fn sought<'a>(page: &Page<'a>) -> &'a str {
    match page.get("value").trim() {
        "" => page.get("text").trim(),
        value => value,
    }
}

pub(super) fn filter(page: &Page) -> Filter {
    let mut filter = Filter::new();
    for Condition {
        name,
        is_typed,
        add,
        ..
    } in CONDITIONS
    {
        let given = page.get(name);
        let value = if *is_typed { given.trim() } else { given };
        if !value.is_empty() {
            filter = add(filter, value);
        }
    }
    filter
}

pub(super) fn form(page: &Page) -> Html {
    let mut boxes = Html::default();
    for Condition {
        name,
        label,
        is_typed,
        ..
    } in CONDITIONS
    {
        let value = page.get(name);
        if page.is_live() && !value.is_empty() {
            boxes.add(&html!("<span><small>{}:</small> {}</span>", label, value));
        } else if !page.is_live() && (*is_typed || !value.is_empty()) {
            let input = html!("<input name=\"{}\" value=\"{}\">", name, value);
            boxes.add(&html!("<label><small>{}</small>{}</label>", label, input));
        }
    }
    if page.is_live() {
        let search = choice(&page.still(), "Search…", false);
        return html!("<div class=\"bar\">{}{}</div>", boxes, search);
    }
    let place = Some(page.get("in")).filter(|place| !place.is_empty());
    html!(
        "<form class=\"bar\" role=\"search\">{}{}<button>Search</button></form>",
        place.map(|place| html!("<input type=\"hidden\" name=\"in\" value=\"{}\">", place)),
        boxes
    )
}
