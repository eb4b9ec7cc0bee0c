//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, PipeWriter, Write, pipe};
use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use sampler_tests::{Process, Scratch, tools};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(60);
/// Chromium reads commands from descriptor 3 and answers on 4.
const START: &str = r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#;
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --disable-smooth-scrolling \
    --user-data-dir=chromium";

pub struct Browser {
    process: Process,
    commands: PipeWriter,
    answers: Receiver<Value>,
    calls: u64,
    session: Option<Value>,
    /// All that it has said unasked.
    pub events: Vec<Value>,
}

impl Browser {
    pub fn start(scratch: &Scratch) -> Self {
        let ((its_input, commands), (output, its_output)) = (pipe().unwrap(), pipe().unwrap());
        let mut command = scratch.command("sh");
        command.args(["-c", START, "sh"]).arg(tools::path("chromium")).args(FLAGS.split_whitespace());
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox")).env("TMPDIR", scratch.path());
        let process = Process::spawn_redirected(command.stdin(its_input).stdout(its_output).stderr(Stdio::piped()));
        let (sender, answers) = channel();
        std::thread::spawn(move || {
            let mut messages =
                BufReader::new(output).split(0).map_while(|text| serde_json::from_slice(&text.ok()?).ok());
            messages.try_for_each(|message| sender.send(message))
        });
        let mut browser = Self { process, commands, answers, calls: 0, session: None, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let session = browser.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        browser.session = Some(session["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut command = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).expect("write to Chromium");
        let mut answer = self.wait_for("id", &self.calls.into());
        assert!(answer["error"].is_null() && answer["result"]["exceptionDetails"].is_null(), "{command}: {answer}");
        answer["result"].take()
    }

    #[track_caller]
    fn wait_for(&mut self, key: &str, value: &Value) -> Value {
        loop {
            let Ok(message) = self.answers.recv_timeout(PATIENCE) else { panic!("no {key} {value}: {}", self.process) };
            if message[key] == *value {
                return message;
            }
            self.events.push(message);
        }
    }

    #[track_caller]
    pub fn navigate(&mut self, url: &str) {
        self.events.clear();
        self.call("Page.navigate", json!({"url": url}));
        if self.events_called("Page.loadEventFired").is_empty() {
            self.wait_for("method", &"Page.loadEventFired".into());
        }
    }

    pub fn events_called(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }

    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        let parameters = json!({"expression": script, "awaitPromise": true, "returnByValue": true});
        self.call("Runtime.evaluate", parameters)["result"]["value"].take()
    }

    pub fn resize(&mut self, width: u32, scale: u32) {
        self.resize_to(width, 900, scale);
    }

    pub fn resize_to(&mut self, width: u32, height: u32, scale: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": scale, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// A click, if the two places are one.
    pub fn drag(&mut self, from: [f64; 2], to: [f64; 2]) {
        self.point(from);
        for (kind, [x, y]) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}),
            );
        }
    }

    pub fn point(&mut self, [x, y]: [f64; 2]) {
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}));
    }

    /// Each is a letter or the name of a key, with spaces between them.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            let text = if key.chars().count() == 1 { key } else { "" };
            // The browser's own actions, as in a menu or a dialog, go by the key's number.
            let number =
                [("Escape", 27), ("ArrowDown", 40)].iter().find(|known| known.0 == key).map_or(0, |known| known.1);
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": number});
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }
}
