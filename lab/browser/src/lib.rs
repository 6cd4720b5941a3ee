//! Drives headless Chromium, for the tests of the lab's pages and the book.
//!
//! ```no_run
//! # fn main() -> anyhow::Result<()> {
//! let mut browser = browser::Browser::launch()?;
//! browser.open("trace.html")?;
//! browser.press("ArrowRight")?;
//! assert_eq!(browser.eval("location.hash")?, "#2");
//! assert_eq!(browser.inspect("target/tmp/trace")?, Vec::<String>::new());
//! # Ok(()) }
//! ```

mod devtools;

use std::fs;
use std::path::{self, Path};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use devtools::DevTools;

/// A browser with one tab. It can reach files and loopback, and nothing else.
pub struct Browser {
    tab: DevTools,
}

impl Browser {
    /// Starts the `chromium` on PATH, with a wide, light window.
    pub fn launch() -> Result<Self> {
        let mut browser = Self { tab: DevTools::launch()? };
        for domain in ["Page", "Runtime", "Log"] {
            browser.tab.call(&format!("{domain}.enable"), json!({}))?;
        }
        browser.resize(1280, 800)?;
        Ok(browser)
    }

    /// Loads a file, and waits until it has loaded.
    pub fn open(&mut self, file: impl AsRef<Path>) -> Result<()> {
        self.visit(&format!("file://{}", path::absolute(file)?.display()))
    }

    /// Loads an address, and waits until it has loaded.
    pub fn visit(&mut self, url: &str) -> Result<()> {
        let reply = self.tab.call("Page.navigate", json!({ "url": url }))?;
        ensure!(reply["errorText"].is_null(), "cannot load {url}: {}", reply["errorText"]);
        let loaded = "new Promise(done => document.readyState == 'complete'
            ? done() : addEventListener('load', () => done()))";
        self.eval(loaded).map(drop)
    }

    /// Runs a script in the page and returns its value, awaited if it is a promise.
    pub fn eval(&mut self, script: &str) -> Result<Value> {
        let request = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut reply = self.tab.call("Runtime.evaluate", request)?;
        ensure!(reply["exceptionDetails"].is_null(), "`{script}` threw {}", reply["result"]);
        Ok(reply["result"]["value"].take())
    }

    /// Presses a key, named as in `KeyboardEvent.key`.
    pub fn press(&mut self, key: &str) -> Result<()> {
        for motion in ["keyDown", "keyUp"] {
            self.tab.call("Input.dispatchKeyEvent", json!({ "type": motion, "key": key }))?;
        }
        Ok(())
    }

    /// Sets the size of the window.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.tab.call("Emulation.setDeviceMetricsOverride", size).map(drop)
    }

    /// Sets the reader's colour scheme: `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) -> Result<()> {
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.tab.call("Emulation.setEmulatedMedia", media).map(drop)
    }

    /// Takes the errors since the last call: exceptions, `console.error` and failed requests.
    pub fn errors(&mut self) -> Result<Vec<String>> {
        self.eval("0")?; // Events that are on their way arrive before this reply.
        let is_error = |event: &Value| {
            let details = &event["params"];
            event["method"] == "Runtime.exceptionThrown"
                || details["type"] == "error"
                || details["entry"]["level"] == "error"
        };
        let events = self.tab.events.drain(..);
        Ok(events.filter(is_error).map(|event| event["params"].to_string()).collect())
    }

    /// Whether the page is wider than the window, so that it scrolls sideways.
    pub fn overflows(&mut self) -> Result<bool> {
        let script = "document.documentElement.scrollWidth > document.documentElement.clientWidth";
        Ok(self.eval(script)? == true)
    }

    /// Saves a PNG of the whole page.
    pub fn screenshot(&mut self, file: impl AsRef<Path>) -> Result<()> {
        let reply =
            self.tab.call("Page.captureScreenshot", json!({ "captureBeyondViewport": true }))?;
        let png = BASE64_STANDARD.decode(reply["data"].as_str().context("no screenshot")?)?;
        Ok(fs::write(file, png)?)
    }

    /// Views the page wide and narrow, light and dark; saves each view as `PREFIX-wide-dark.png`
    /// and so on; and returns every overflow and error.
    pub fn inspect(&mut self, prefix: impl AsRef<Path>) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for (shape, width) in [("narrow", 390), ("wide", 1280)] {
            for scheme in ["dark", "light"] {
                self.resize(width, 800)?;
                self.prefer(scheme)?;
                self.screenshot(format!("{}-{shape}-{scheme}.png", prefix.as_ref().display()))?;
                if self.overflows()? {
                    problems.push(format!("the page scrolls sideways when {shape} and {scheme}"));
                }
            }
        }
        problems.extend(self.errors()?);
        Ok(problems)
    }
}
