//! The step-through page, in a real browser. Screenshots are left in `target/tmp`.

use browser::Browser;

use crate::command::{ALL, scratch, trace};

const CAPTION: &str = "document.getElementById('caption').innerText";
/// Steps through the page, and lists the steps that were out of sight when their turn came.
const HIDDEN_STEPS: &str = "steps.flatMap((step, index) => {
    show(index + 1);
    const { x, y, width, height } = step.getBoundingClientRect();
    return step.contains(document.elementFromPoint(x + width / 2, y + height / 2)) ? [] : [index + 1];
})";

fn open(name: &str, stages: &[&str]) -> Browser {
    let page = scratch(&format!("{name}.html"));
    trace(&[stages, &["--from", &ALL.0, "--html", &page]].concat()).success();
    let mut browser = Browser::launch().unwrap();
    browser.open(page).unwrap();
    browser
}

fn caption_after(browser: &mut Browser, keys: &[&str]) -> String {
    keys.iter().for_each(|key| browser.press(key).unwrap());
    browser.eval(CAPTION).unwrap().as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs chromium"]
fn the_arrow_keys_step_through_the_story() {
    let mut browser = open("trace-3-4", &["3", "4"]);
    assert!(caption_after(&mut browser, &["ArrowLeft"]).contains("Time runs down"));
    assert!(caption_after(&mut browser, &["ArrowDown"; 6]).contains("Who is free for C?"));
    assert!(caption_after(&mut browser, &["ArrowRight"]).contains("C must wait"));
    assert!(caption_after(&mut browser, &["ArrowRight"; 2]).contains("hands it C's connection"));
    assert_eq!(browser.inspect(scratch("trace-3-4")).unwrap(), [""; 0]);
    assert!(caption_after(&mut browser, &["ArrowLeft"; 2]).contains("C must wait"));
    assert!(caption_after(&mut browser, &["End", "ArrowRight"]).contains("B keeps"));
}

#[test]
#[ignore = "needs chromium"]
fn every_step_of_every_stage_comes_into_view_on_a_phone() {
    let mut browser = open("trace-all", &[]);
    assert_eq!(browser.inspect(scratch("trace-all")).unwrap(), [""; 0]);
    browser.resize(360, 640).unwrap();
    assert_eq!(browser.eval(HIDDEN_STEPS).unwrap(), serde_json::json!([]));
    assert_eq!(browser.errors().unwrap(), [""; 0]);
}
