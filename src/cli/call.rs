//! One call of a command. Flags beat the environment, which beats the config file.

use std::sync::{Mutex, Once};

use super::config::Node;
use super::flags::{EVERYWHERE, Flag, Given};
use super::setting::{Origin, Setting};
use super::{commands, jobs};
use crate::cli::output::remark;
use crate::client::{self, Client, ClientBuilder};
use crate::error::Result;
use crate::handler::Registry;
use crate::redis::Credentials;
use crate::util::threads::lock;

/// The config file's sections, which no flag stands for.
const SECTIONS: &[&str] = &[
    "jobs",
    "queue_limits",
    #[cfg(feature = "cron")]
    "cron",
    #[cfg(feature = "process")]
    "groups",
    #[cfg(feature = "process")]
    "runners",
];

type Configure = Box<dyn Fn(ClientBuilder) -> ClientBuilder + Send>;

static CONFIGURE_CLIENT: Mutex<Option<Configure>> = Mutex::new(None);

/// Has every command pass its client's settings through `configure`, after the flags have been
/// read. It can add a connector, push middleware or credentials. Call it before
/// [`main`](super::main).
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     let password = || std::fs::read_to_string("/run/secrets/redis");
///     stdq::cli::configure_client(move |client| {
///         client.credentials(move || Ok(("app".into(), password()?.trim().into())))
///     });
///     stdq::cli::main(stdq::Handlers::new(()))
/// }
/// ```
pub fn configure_client(configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + 'static) {
    *lock(&CONFIGURE_CLIENT) = Some(Box::new(configure));
}

pub(super) struct Call {
    pub given: Given,
    pub config: Node,
    /// The section under `groups` whose settings beat all others.
    pub group: Option<Node>,
    /// The handlers that are built in.
    pub registry: Registry,
    pub app: FromApp,
}

/// What a Ruby app adds to a call once it has loaded.
#[derive(Default)]
pub(super) struct FromApp {
    pub is_loaded: bool,
    /// The options that its classes declare, each like a section under `jobs`.
    pub classes: Vec<Node>,
    pub credentials: Option<Credentials>,
}

impl Call {
    pub(super) fn new(given: Given, registry: Registry) -> Result<Self> {
        let path = given.only("config")?;
        let path = path.or_else(|| from_env("STDQ_CONFIG").map(|path| path.text));
        let mut keys = SECTIONS.to_vec();
        for flag in commands().flat_map(|command| command.all_flags()) {
            keys.extend(flag.key);
        }
        let config = Node::load(path)?.only(&keys)?;
        jobs::check(config)?;
        Ok(Self {
            given,
            config,
            group: None,
            registry,
            app: FromApp::default(),
        })
    }

    /// Every value of a flag, from the first place that gives any.
    pub(super) fn all(&self, name: &str) -> Result<Vec<Setting>> {
        let Some(flag) = self.flag(name) else {
            return Ok(Vec::new());
        };
        let read = match flag.key {
            Some("queues") => Node::joined,
            _ => Node::setting,
        };
        let from_file = |node: Node| match &node.items()[..] {
            [] if !matches!(flag.key, Some("queues" | "web_hosts")) => {
                Err(node.wrong("expected a single value"))
            }
            items => items.iter().copied().map(read).collect(),
        };
        if let Some(node) = self.in_group(name) {
            return from_file(node);
        }
        let given = self.given.flags.iter().filter(|(given, _)| *given == name);
        let given = Vec::from_iter(given.map(|&(name, text)| Setting {
            text,
            origin: Origin::Flag(name),
        }));
        if !given.is_empty() {
            return Ok(given);
        }
        let variable = match flag.env {
            Some(client::URL_VARIABLE) => Some(&*client::url_variable()?.leak()),
            other => other,
        };
        if let Some(setting) = variable.and_then(from_env) {
            return Ok(vec![setting]);
        }
        match flag.key.and_then(|key| self.config.get(key)) {
            Some(node) => from_file(node),
            None => Ok(Vec::new()),
        }
    }

    /// Whether a flag is on the command line, or its key in the worker's group.
    pub(super) fn beats_the_environment(&self, name: &str) -> bool {
        self.given.has(name) || self.in_group(name).is_some()
    }

    /// A flag's one value, read with one of `Setting`'s methods.
    pub(super) fn read<T>(&self, name: &str, read: fn(Setting) -> Result<T>) -> Result<Option<T>> {
        self.one(name)?.map(read).transpose()
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&'static str>> {
        self.read(name, |setting| Ok(setting.text))
    }

    pub(super) fn is_on(&self, name: &str) -> Result<bool> {
        Ok(self.read(name, Setting::switch)? == Some(true))
    }

    pub(super) fn client(&self) -> Result<Client> {
        let mut client = Client::builder();
        for flag in EVERYWHERE {
            if let (Some(key), Some(setting)) = (flag.key, self.one(flag.name)?) {
                let set = client.set(key, setting.text);
                set.map_err(|error| error.within(&setting.origin))?;
            }
        }
        client = client.or_local_url()?;
        if let Some(get) = self.app.credentials.clone() {
            client = client.credentials(move || get());
        }
        if let Some(configure) = &*lock(&CONFIGURE_CLIENT) {
            client = configure(client);
        }
        let client = client.build()?;
        self.warn_of(&client);
        Ok(client)
    }

    /// Workers put the warning in their log.
    fn warn_of(&self, client: &Client) {
        static ONCE: Once = Once::new();
        if let Some(warning) = client.store().server.warning()
            && !matches!(self.given.command.name, "work" | "swarm")
        {
            ONCE.call_once(|| remark(format_args!("warning: {warning}")));
        }
    }

    fn flag(&self, name: &str) -> Option<&'static Flag> {
        let mut flags = self.given.command.all_flags();
        flags.find(|flag| flag.name == name)
    }

    fn in_group(&self, name: &str) -> Option<Node> {
        self.group?.get(self.flag(name)?.key?)
    }

    fn one(&self, name: &str) -> Result<Option<Setting>> {
        if self
            .flag(name)
            .is_some_and(|flag| !flag.can_be_overridden())
        {
            self.given.only(name)?;
        }
        let mut all = self.all(name)?;
        match all[..] {
            [
                Setting {
                    origin: Origin::File(node),
                    ..
                },
                _,
                ..,
            ] => Err(node.wrong("expected a single value")),
            _ => Ok(all.pop()),
        }
    }
}

pub(super) fn from_env(variable: &'static str) -> Option<Setting> {
    let text = client::variable(variable)?;
    Some(Setting {
        text: text.leak(),
        origin: Origin::Env(variable),
    })
}
