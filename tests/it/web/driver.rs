//! Headless Chromium, steered through chromedriver's WebDriver protocol.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use stdq::json;
use stdq::json::Value;

use super::between;
use crate::support::{Folder, PATIENCE, Program, wait_for, wait_until};

pub(super) const TAB: &str = "\u{e004}";
pub(super) const ENTER: &str = "\u{e007}";

#[derive(Clone, Copy, Debug)]
pub(super) enum Screen {
    Desktop,
    Phone,
}

pub(super) struct Browser {
    port: u16,
    session: String,
    _driver: Program,
    _home: Folder,
}

impl Browser {
    pub(super) fn start(screen: Screen) -> Self {
        let home = Folder::new();
        let mut command = Command::new("chromedriver");
        command
            .arg("--port=0")
            .env("HOME", home.path())
            .env("TMPDIR", home.path());
        let driver = Program::start(&mut command);
        driver.out.await_text("successfully on port", 1);
        let port = between(&driver.out.text(), "successfully on port ", ".")
            .parse()
            .unwrap();

        let (width, height) = match screen {
            Screen::Desktop => (1280, 800),
            Screen::Phone => (375, 667),
        };
        // Its sandbox does not start as root or in most containers. It can reach only loopback.
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let metrics = json!({"width": width, "height": height, "touch": false, "mobile": false});
        let options =
            json!({"args": flags.to_vec(), "mobileEmulation": {"deviceMetrics": metrics}});
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}});
        let session = request(port, "POST", "/session", &wanted);
        let id = session["sessionId"].as_str();
        Self {
            port,
            session: format!("/session/{}", id.unwrap_or_else(|| panic!("{session}"))),
            _driver: driver,
            _home: home,
        }
    }

    pub(super) fn open(&self, url: &str) {
        self.command("url", &json!({"url": url}));
    }

    pub(super) fn reload(&self) {
        self.command("refresh", &json!({}));
    }

    /// The value of an expression in the page. It is an error's description while a page loads.
    pub(super) fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        request(
            self.port,
            "POST",
            &format!("{}/execute/sync", self.session),
            &script,
        )
    }

    /// What the page shows, as a reader would copy it.
    pub(super) fn text(&self) -> String {
        let text = self.evaluate("document.readyState == 'complete' && document.body.innerText");
        text.as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub(super) fn await_text(&self, part: &str) {
        wait_until(&format!("{part:?} on the page"), || {
            self.text().contains(part)
        });
    }

    /// The middle of an element, once it is on the screen and nothing covers it.
    #[track_caller]
    pub(super) fn point_at(&self, xpath: &str) -> (i64, i64) {
        let expression = format!(
            "(it => {{
                it.scrollIntoView({{block: 'center'}});
                const box = it.getClientRects()[0];
                const point = [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
                return it.contains(document.elementFromPoint(...point)) && point;
            }})(document.evaluate({}, document).iterateNext())",
            json!(xpath)
        );
        wait_for(&format!("{xpath} to be within reach"), || {
            self.evaluate(&expression).to().ok()
        })
    }

    /// Clicks the first link or button with this label.
    #[track_caller]
    pub(super) fn click(&self, label: &str) {
        let point = self.point_at(&format!("//*[self::a or self::button][.='{label}']"));
        self.click_at(point, &[0]);
    }

    /// Clicks once after each pause, which is in milliseconds, and waits for the next page.
    pub(super) fn click_at(&self, (x, y): (i64, i64), pauses: &[u32]) {
        let mut actions = vec![json!({"type": "pointerMove", "x": x, "y": y})];
        for pause in pauses {
            actions.push(json!({"type": "pause", "duration": pause}));
            actions.push(json!({"type": "pointerDown", "button": 0}));
            actions.push(json!({"type": "pointerUp", "button": 0}));
        }
        self.evaluate("window.isOld = true");
        self.act("pointer", actions);
        wait_until("the next page", || {
            self.evaluate("document.readyState == 'complete' && !window.isOld") == json!(true)
        });
    }

    /// Types over what is in the box with this label.
    pub(super) fn fill(&self, label: &str, text: &str) {
        let xpath = json!(format!("//label[small='{label}']/input"));
        self.evaluate(&format!(
            "document.evaluate({xpath}, document).iterateNext().select()"
        ));
        self.press_keys(text);
    }

    pub(super) fn press_keys(&self, keys: &str) {
        let press = |key: char| {
            ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key.to_string()}))
        };
        self.act("key", keys.chars().flat_map(press).collect());
    }

    fn act(&self, device: &str, actions: Vec<Value>) {
        let source = json!({"type": device, "id": device, "actions": actions});
        self.command("actions", &json!({"actions": [source]}));
    }

    fn command(&self, name: &str, body: &Value) {
        let reply = request(self.port, "POST", &format!("{}/{name}", self.session), body);
        assert!(reply["error"].is_null(), "{reply}");
    }
}

/// Killing chromedriver would leave Chromium running.
impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the page\n{}", self.text());
        }
        request(self.port, "DELETE", &self.session, &json!({}));
    }
}

fn request(port: u16, method: &str, path: &str, body: &Value) -> Value {
    let body = body.to_string();
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(2 * PATIENCE)).unwrap();
    let head = format!("Host: 127.0.0.1:{port}\r\nContent-Length: {}", body.len());
    let request = format!("{method} {path} HTTP/1.1\r\n{head}\r\n\r\n{body}");
    socket.write_all(request.as_bytes()).unwrap();

    let mut reader = BufReader::new(socket);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut head).unwrap(), 0, "{head}");
    }
    let head = head.to_lowercase();
    let length = between(&head, "content-length:", "\r").trim();
    let mut reply = String::new();
    reader
        .take(length.parse().unwrap())
        .read_to_string(&mut reply)
        .unwrap();
    reply.parse::<Value>().unwrap()["value"].clone()
}
