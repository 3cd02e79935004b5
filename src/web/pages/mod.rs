//! The dashboard's pages, and the frame around them.

mod batches;
mod changes;
mod classes;
#[cfg(feature = "cron")]
mod cron;
mod errors;
mod job;
mod job_changes;
mod job_table;
mod jobs;
mod limits;
mod locks;
mod orders;
mod overview;
mod page;
mod queues;
mod search;
mod verb;
mod workers;

use super::Site;
use super::html::{Html, Link, html};
use super::parts::{current, empty};
use super::request::{Method, Request};
use super::response::Response;
use crate::admin::Place;
use crate::error::{ErrorKind, Result};
use crate::job::Format;
use page::Page;

struct Route {
    path: &'static str,
    /// Its name in the menu, or nothing.
    name: &'static str,
    view: View,
}

enum View {
    Page(fn(&Page) -> Result<Html>),
    /// Bytes to be shown as they are, if they are still there.
    Bytes(fn(&Page) -> Result<Option<Vec<u8>>>),
}

const fn page(path: &'static str, name: &'static str, view: fn(&Page) -> Result<Html>) -> Route {
    let view = View::Page(view);
    Route { path, name, view }
}

const ROUTES: &[Route] = &[
    page("", "Overview", overview::overview),
    page("queues", "Queues", queues::queues),
    page("busy", "Busy", workers::busy),
    page("scheduled", "Scheduled", |page| {
        jobs::list(page, &Place::Schedule)
    }),
    page("retries", "Retries", |page| jobs::list(page, &Place::Retry)),
    page("dead", "Dead", |page| jobs::list(page, &Place::Dead)),
    page("errors", "Errors", errors::errors),
    page("classes", "Classes", classes::classes),
    #[cfg(feature = "cron")]
    page("cron", "Cron", cron::schedules),
    page("batches", "Batches", batches::batches),
    page("limits", "Limits", limits::limits),
    page("ordered", "Ordered", orders::orders),
    page("locks", "Locks", locks::locks),
    page("search", "Search", |page| {
        jobs::list(page, &Place::Anywhere)
    }),
    page("jobs", "", |page| {
        jobs::list(page, &page.get("in").parse()?)
    }),
    page("job", "", job::job),
    Route {
        path: "payload",
        name: "",
        view: View::Bytes(job::payload),
    },
];

const NOT_IN_RESQUE: [&str; 4] = ["retries", "batches", "ordered", "locks"];

pub(super) fn answer(site: &Site, request: &Request) -> Response {
    let Some(route) = request.path.strip_prefix('/').and_then(route) else {
        return Response::text(404, "there is no such page\n".to_owned());
    };
    let page = Page::new(site, route.path, &request.form);
    respond(&page, route, request.method).unwrap_or_else(|error| {
        let (status, meaning) = match error.kind() {
            ErrorKind::Invalid | ErrorKind::Other => (400, "That cannot be done"),
            _ => (503, "There is trouble with Redis"),
        };
        let title = if route.name.is_empty() {
            "Jobs"
        } else {
            route.name
        };
        let content = page.listing(title, &empty(meaning, &error.to_string()), None);
        Response::page(status, frame(&page, &content))
    })
}

fn route(path: &str) -> Option<&'static Route> {
    ROUTES.iter().find(|route| route.path == path)
}

fn respond(page: &Page, route: &Route, method: Method) -> Result<Response> {
    page.admin.read_clock()?;
    if method == Method::Post {
        return match changes::make(page) {
            #[cfg(feature = "cron")]
            Err(error) if cron::is_sent(page) => Ok(Response::page(
                400,
                frame(page, &cron::refused(page, &error)),
            )),
            Err(error) => changes::refused(page, error).map(|next| Response::see(&next)),
            Ok(next) => Ok(Response::see(&next)),
        };
    }
    Ok(match route.view {
        View::Page(view) => {
            let content = view(page)?;
            // A change may have emptied the last page.
            if let Some(last) = page.overshot.get()
                && !page.get("note").is_empty()
            {
                let form = page.form.clone().with("page", &last);
                return respond(&Page::new(page.site, route.path, &form), route, method);
            }
            Response::page(page.status.get(), frame(page, &content))
        }
        View::Bytes(view) => match view(page)? {
            Some(bytes) => Response::of("text/plain", bytes),
            None => Response::text(404, "it is gone\n".to_owned()),
        },
    })
}

fn frame(page: &Page, content: &Html) -> Html {
    let refresh = html!(
        "<meta http-equiv=\"refresh\" content=\"5; url={}\">",
        page.here
    );
    let outcome = page.site.presses.take_note(page.get("note"));
    let follows_a_click = outcome.is_some() || !page.get("ask").is_empty();
    html!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">{}<title>{} · stdq</title>\
         <link rel=\"stylesheet\" href=\"style.css\"><link rel=\"icon\" href=\"icon.svg\">\n\
         <body class=\"{}\"><a class=\"unseen\" href=\"#content\">Skip to the content</a>\
         <header><nav><a href=\"./\"><img src=\"icon.svg\" width=\"20\" height=\"20\" alt=\"\">stdq</a>{}</nav></header>\n\
         <main>{}{}</main>\n<footer class=\"dim\">stdq {} · {} · {}{}</footer></html>\n",
        page.is_live().then_some(refresh),
        page.title.take(),
        follows_a_click.then_some("settling"),
        menu(page),
        outcome.map(|note| floating(&note)),
        content,
        option_env!("CARGO_PKG_VERSION").unwrap_or_default(),
        page.admin.store().server.url.to_string(),
        page.admin.now().iso8601(),
        page.site.guard.read_only.then_some(" · read-only")
    )
}

/// Its link makes it the target, which the style sheet hides.
fn floating(note: &Html) -> Html {
    html!(
        "<div class=\"outcome\" id=\"outcome\">{}<a href=\"#outcome\" aria-label=\"Dismiss\"></a></div>",
        note
    )
}

fn menu(page: &Page) -> Html {
    let is_resque = page.admin.format() == Format::Resque;
    let mut menu = Html::default();
    for &Route { path, name, .. } in ROUTES {
        if !(name.is_empty() || is_resque && NOT_IN_RESQUE.contains(&path)) {
            let mark = current(path == page.here.page);
            menu.add(&html!(
                "<a href=\"{}\"{}>{}</a>",
                Link::to(path),
                mark,
                name
            ));
        }
    }
    menu
}
