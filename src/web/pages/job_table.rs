//! A table of jobs. Each is drawn as it is read, so that only one large job is in memory at a time.

use super::verb::Verb;
use super::{Page, job, job_changes, jobs, search};
use crate::admin::{Place, Record};
use crate::web::html::{Html, Show, html};
use crate::web::parts::{Table, class_name, clipped, tag};

pub(super) struct JobTable<'a> {
    page: &'a Page<'a>,
    place: &'a Place,
    pub table: Table,
}

impl<'a> JobTable<'a> {
    pub(super) fn new(page: &'a Page<'a>, place: &'a Place) -> Self {
        let mut columns = vec!["~Job", "~Arguments", "-Queue", jobs::time_name(place), ">"];
        if has_workers(place) {
            columns.insert(3, "-Worker");
        }
        let table = Table::new(&columns);
        Self { page, place, table }
    }

    pub(super) fn add(&mut self, record: &Record) {
        let id = record.id();
        let class = class_name(record.class(), 100);
        let sought = search::sought(self.page);
        let found_in = record.place().to_string();
        let name = html!(
            "{}{}{}<small><code>{}</code></small>",
            job::link_from(self.page, record).around(&class),
            (*self.place == Place::Anywhere).then(|| tag("dim", &found_in)),
            record.is_stopping.then(|| tag("warn", "stopping")),
            clipped(&id, 40)
        );
        let error = job::error(record, sought, 200);
        let args = html!(
            "<code>{}</code>{}",
            job::arguments(record, sought, 200),
            error.map(|error| html!("<small class=\"bad\">{}</small>", error))
        );
        let queue = record.queue().map(|queue| clipped(&queue, 100));
        let worker = record.worker().map(|worker| clipped(worker, 100));
        let progress = record.progress().map(job::progress);
        let time = html!("{}<small>{}</small>", self.page.when(record.at()), progress);
        let buttons = self.buttons(record);
        let mut cells: Vec<&dyn Show> = vec![&name, &args, &queue, &time, &buttons];
        if has_workers(self.place) {
            cells.insert(3, &worker);
        }
        self.table.row(&cells);
    }

    /// The rarer changes are on the job's own page.
    fn buttons(&self, record: &Record) -> Html {
        let target = job_changes::target(&self.page.here, record);
        let mut buttons = Html::default();
        for verb in Verb::for_job(record) {
            if !matches!(verb, Verb::Move | Verb::Kill) {
                buttons.add(&self.page.row_button(verb, &target, &record.id()));
            }
        }
        buttons
    }
}

fn has_workers(place: &Place) -> bool {
    matches!(place, Place::Running | Place::Held)
}
