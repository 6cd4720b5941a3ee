//! Saves a page as four pictures, wide and narrow, light and dark, after pressing any keys:
//!
//! `cargo run -p browser --example screenshots -- trace.html /tmp/trace ArrowRight ArrowRight`

use anyhow::{Result, bail, ensure};

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [page, prefix, keys @ ..] = &args[..] else {
        bail!("usage: screenshots PAGE PREFIX [KEY...]");
    };
    let mut browser = browser::Browser::launch()?;
    browser.open(page)?;
    keys.iter().try_for_each(|key| browser.press(key))?;
    let problems = browser.inspect(prefix)?;
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}
