//! Headless Chromium, driven as a person would use it.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use fantoccini::wd::WebDriverCompatibleCommand;
use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use testkit::{Client, Signal, eventually};
use tokio::runtime::Runtime;
use url::Url;

pub struct Browser {
    runtime: Runtime,
    page: fantoccini::Client,
    origin: String,
    _driver: Driver,
}

struct Driver(Child, tempfile::TempDir);

impl Driver {
    /// Starts `chromedriver`, and returns it with its port. `None`, and says so, if it is not installed.
    fn start() -> Option<(Self, u16)> {
        // It picks a port that is free for IPv6, and gives up if that one is taken for IPv4.
        const TRIES: usize = 5;
        for _ in 0..TRIES {
            let profile = tempfile::tempdir().unwrap();
            let started = Command::new("chromedriver")
                .arg("--port=0")
                .env("TMPDIR", profile.path())
                .stdout(Stdio::piped())
                .process_group(0)
                .spawn();
            let Ok(child) = started else {
                testkit::skip("the dashboard in a browser", "chromedriver");
                return None;
            };
            let mut driver = Self(child, profile);
            if let Some(port) = driver.announced_port() {
                return Some((driver, port));
            }
        }
        panic!("chromedriver does not start");
    }

    fn announced_port(&mut self) -> Option<u16> {
        let lines = BufReader::new(self.0.stdout.as_mut()?).lines();
        lines.map_while(Result::ok).find_map(|line| {
            let (_, port) = line.split_once("successfully on port ")?;
            port.trim_end_matches('.').parse().ok()
        })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.0),
            Signal::KILL,
        );
        let _ = self.0.wait();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the page shows: {}", self.text());
        }
    }
}

/// A command of Chromium's own protocol, for what WebDriver cannot do.
#[derive(Debug)]
struct DevTools(Value);

impl WebDriverCompatibleCommand for DevTools {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!(
            "session/{}/goog/cdp/execute",
            session.unwrap_or_default()
        ))
    }

    fn method_and_body(&self, _: &Url) -> (http::Method, Option<String>) {
        (http::Method::POST, Some(self.0.to_string()))
    }
}

impl Browser {
    /// At `path` of `site`, having signed in on the way. `None`, and says so, if there is no `chromedriver`.
    pub fn signed_in(site: &Client, path: &str) -> Option<Self> {
        Self::signed_in_at(&site.address, &site.token, path)
    }

    pub fn signed_in_at(address: &str, token: &str, path: &str) -> Option<Self> {
        let (driver, port) = Driver::start()?;
        let flags = "--headless --disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync \
            --disable-dev-shm-usage --no-proxy-server --window-size=1280,1000";
        let mut flags: Vec<String> = flags.split_whitespace().map(Into::into).collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        flags.push(format!("--user-data-dir={}", driver.1.path().display()));
        flags.extend(
            rustix::process::geteuid()
                .is_root()
                .then(|| "--no-sandbox".into()),
        );
        let runtime = Runtime::new().unwrap();
        let capabilities = [("goog:chromeOptions".to_owned(), json!({ "args": flags }))]
            .into_iter()
            .collect();
        let page = runtime.block_on(
            ClientBuilder::new(HttpConnector::new())
                .capabilities(capabilities)
                .connect(&format!("http://127.0.0.1:{port}")),
        );
        let browser = Self {
            page: page.unwrap(),
            runtime,
            origin: format!("http://{address}"),
            _driver: driver,
        };
        browser.open(path).sign_in(token);
        Some(browser)
    }

    #[track_caller]
    pub fn sign_in(&self, token: &str) -> &Self {
        self.fill("token", &format!("{token}\n")).sees("Sign out")
    }

    pub fn open(&self, path: &str) -> &Self {
        self.visit(&format!("{}{path}", self.origin))
    }

    pub fn visit(&self, url: &str) -> &Self {
        self.runtime.block_on(self.page.goto(url)).unwrap();
        self
    }

    pub fn back(&self) -> &Self {
        self.runtime.block_on(self.page.back()).unwrap();
        self
    }

    fn devtools(&self, command: &str, params: Value) -> Value {
        let request = DevTools(json!({ "cmd": command, "params": params }));
        self.runtime.block_on(self.page.issue_cmd(request)).unwrap()
    }

    pub fn become_a_phone(&self) -> &Self {
        let screen = json!({ "width": 375, "height": 667, "deviceScaleFactor": 1, "mobile": true });
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        self
    }

    pub fn prefer_colours(&self, scheme: &str) -> &Self {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({ "features": features }),
        );
        self
    }

    /// The pages' own scripts no longer run. Those of the test still do.
    pub fn block_scripts(&self) -> &Self {
        self.devtools("Network.enable", json!({}));
        self.devtools("Network.setCacheDisabled", json!({ "cacheDisabled": true }));
        self.devtools("Network.setBlockedURLs", json!({ "urls": ["*.js"] }));
        self
    }

    pub fn run_in_each_page(&self, script: &str) {
        self.devtools(
            "Page.addScriptToEvaluateOnNewDocument",
            json!({ "source": script }),
        );
    }

    /// The value of a script, which may be a promise.
    pub fn run(&self, script: &str) -> Value {
        let params = json!({ "expression": script, "awaitPromise": true, "returnByValue": true });
        let mut reply = self.devtools("Runtime.evaluate", params);
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    /// Waits until `condition`, which is a script's expression, is true.
    #[track_caller]
    pub fn until(&self, condition: &str) -> &Self {
        eventually(|| (self.evaluate(condition) == true).then_some(self))
    }

    /// Has the page fetch itself now, as it does when the network comes back.
    pub fn hurry(&self) -> &Self {
        self.evaluate("dispatchEvent(new Event('online'))");
        self
    }

    pub fn value_of(&self, field: &str) -> Value {
        self.evaluate(&format!("document.querySelector('[name={field}]').value"))
    }

    pub fn text(&self) -> String {
        let text = self.evaluate("document.body.innerText.replace(/\\s+/g, ' ')");
        text.as_str().unwrap_or_default().to_owned()
    }

    /// The middle of the first element that `selector` finds, once it takes presses.
    #[track_caller]
    pub fn place_of(&self, selector: &str) -> Value {
        let script = format!(
            "(found => {{
                if (!found || found.ariaDisabled || found.getAnimations().length > 0) return null;
                found.scrollIntoView({{ block: 'nearest' }});
                const box = found.getBoundingClientRect();
                return {{ x: Math.round(box.x + box.width / 2), y: Math.round(box.y + box.height / 2) }};
            }})(document.querySelector({selector:?}))"
        );
        eventually(|| Some(self.evaluate(&script)).filter(Value::is_object))
    }

    fn mouse(&self, event: &str, place: &Value, clicks: u8) {
        let button = if clicks > 0 { "left" } else { "none" };
        let params = json!({ "type": event, "x": place["x"], "y": place["y"], "button": button, "clickCount": clicks });
        self.devtools("Input.dispatchMouseEvent", params);
    }

    pub fn point_at(&self, place: &Value) -> &Self {
        self.mouse("mouseMoved", place, 0);
        self
    }

    /// Clicks whatever is at `place`. `clicks` is 2 for the second click of a double click.
    pub fn click_at(&self, place: &Value, clicks: u8) -> &Self {
        self.mouse("mousePressed", place, clicks);
        self.mouse("mouseReleased", place, clicks);
        self
    }

    pub fn press_enter(&self) -> &Self {
        let focused = self.runtime.block_on(self.page.active_element()).unwrap();
        self.runtime.block_on(focused.send_keys("\n")).unwrap();
        self
    }

    /// Sets a field that is not typed into, such as a date.
    pub fn set(&self, name: &str, value: &str) -> &Self {
        self.until(&format!("!!document.querySelector('[name={name}]')"));
        self.run(&format!(
            "{{
                const field = document.querySelector('[name={name}]');
                field.value = {value:?};
                field.dispatchEvent(new Event('input', {{ bubbles: true }}));
            }}"
        ));
        self
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.runtime
            .block_on(
                self.page
                    .execute(&format!("return {expression}"), Vec::new()),
            )
            .unwrap_or_default()
    }

    /// Waits until the page shows `text`, without reloading it.
    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        eventually(|| self.text().contains(text).then_some(self))
    }

    /// Clicks the last link, button or label that holds `text` and can be clicked.
    #[track_caller]
    pub fn click(&self, text: &str) -> &Self {
        let xpath = format!(
            "//*[self::a or self::button or self::label or self::summary][contains(., '{text}')][not(@disabled)]"
        );
        let try_each = async || {
            for element in self
                .page
                .find_all(Locator::XPath(&xpath))
                .await
                .ok()?
                .iter()
                .rev()
            {
                if !element.is_displayed().await.ok()? {
                    continue;
                }
                // A control that has only just come under the pointer ignores clicks for a moment.
                if element.attr("aria-disabled").await.ok()?.is_some() {
                    return None;
                }
                if element.click().await.is_ok() {
                    return Some(self);
                }
            }
            None
        };
        eventually(|| self.runtime.block_on(try_each()))
    }

    /// Replaces the text of the field `name`.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) -> &Self {
        let field = eventually(|| {
            self.runtime
                .block_on(self.page.find(Locator::Css(&format!("[name={name}]"))))
                .ok()
        });
        self.runtime
            .block_on(async { field.clear().await.and(field.send_keys(text).await) })
            .unwrap();
        self
    }
}
