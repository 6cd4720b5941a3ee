//! What is drawn from a saved report.

use std::fs;
use std::path::{Path, PathBuf};

use browser::Browser;
use serde_json::Value;
use tempfile::TempDir;

use crate::{WORKBOOK, compare};

/// A real `compare --full`, cut down to one workload of each shape.
const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compare/recorded.json");
const HOSTILE: &str = "<script>hit()</script>\x1b[2J|*中\n\"&";

fn draw(report: &Path) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let (page, files) = (folder.path().join("page.html"), folder.path().to_str().unwrap());
    let args = ["--from", report.to_str().unwrap(), "--html", page.to_str().unwrap()];
    let ran = compare(&[&args[..], &["--export", files]].concat());
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    (folder, ran.stdout)
}

fn files(folder: &TempDir) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect()
}

/// Runs a server with a hostile name, and one that dies with hostile last words.
fn draw_hostile() -> (TempDir, String) {
    let named = format!("{HOSTILE}='{WORKBOOK}' serve 3 --listen {{port}}");
    let dying = r#"dying=sh -c 'printf "<script>hit()</script>\033[2J{port}"; exit 1'"#;
    let args = ["3", "--with", &named, "--with", dying, "--workload", "one", "--json", "-"];
    let report = tempfile::NamedTempFile::new().unwrap();
    fs::write(&report, compare(&[&args[..], &crate::BRIEFLY].concat()).stdout).unwrap();
    draw(report.path())
}

#[test]
fn the_sentences_follow_from_the_figures() {
    let (folder, details) = draw(RECORDED.as_ref());
    let overview = fs::read_to_string(folder.path().join("overview.txt")).unwrap();
    assert!(overview.lines().chain(details.lines()).all(|line| line.chars().count() <= 100));
    let words = details.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "context switches on a request",
        "poll is",
        "of memory in stage 1",
        "because quick requests wait behind the jobs",
        "cores busy against",
    ] {
        assert!(words.contains(expected), "no `{expected}` in\n{details}");
    }
}

#[test]
fn hostile_text_stays_text_in_the_terminal_and_in_every_file() {
    let (folder, terminal) = draw_hostile();
    assert!(terminal.contains(r"\u{1b}[2J") && !terminal.contains('\x1b'), "{terminal}");
    for file in files(&folder) {
        let text = fs::read_to_string(&file).unwrap();
        assert!(!text.contains("<script>") && !text.contains('\x1b'), "{file:?}");
    }
    let table = fs::read_to_string(folder.path().join("one.md")).unwrap();
    let columns = |row: &str| row.replace(r"\|", "").matches('|').count();
    let rows: Vec<_> = table.lines().filter(|line| line.starts_with('|')).map(columns).collect();
    assert_eq!(rows, [15; 4]);
}

#[test]
fn a_report_cannot_choose_where_its_files_go() {
    let folder = tempfile::tempdir().unwrap();
    let mut report: Value = serde_json::from_slice(&fs::read(RECORDED).unwrap()).unwrap();
    report["workloads"][0]["name"] = "../escaped".into();
    let [path, inner] = ["report.json", "inner"].map(|name| folder.path().join(name));
    fs::write(&path, report.to_string()).unwrap();
    let ran = compare(&["--from", path.to_str().unwrap(), "--export", inner.to_str().unwrap()]);
    assert_eq!((ran.code, files(&folder).len()), (1, 2));
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_and_the_charts_work_in_a_browser() {
    let mut browser = Browser::launch().unwrap();
    let clipped = "[...document.querySelectorAll('svg text')].filter(text => {
        const box = text.getBBox(), view = text.ownerSVGElement.viewBox.baseVal;
        return box.x < 0 || box.x + box.width > view.width || box.y + box.height > view.height;
    }).map(text => text.textContent)";
    for (name, (folder, _)) in [("recorded", draw(RECORDED.as_ref())), ("hostile", draw_hostile())]
    {
        browser.open(folder.path().join("page.html")).unwrap();
        assert_eq!(browser.eval("document.scripts.length").unwrap(), 0);
        assert_eq!(browser.eval(clipped).unwrap(), Value::Array(Vec::new()));
        let screenshots = format!("{}/compare-{name}", env!("CARGO_TARGET_TMPDIR"));
        assert_eq!(browser.inspect(screenshots).unwrap(), Vec::<String>::new());
        for chart in files(&folder).iter().filter(|file| file.extension().unwrap() == "svg") {
            browser.open(chart).unwrap();
            let is_drawn =
                "!document.querySelector('parsererror') && !!document.querySelector('text')";
            assert_eq!(browser.eval(is_drawn).unwrap(), true, "{chart:?}");
        }
    }
}
