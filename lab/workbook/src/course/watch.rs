//! `workbook watch`: builds and judges on each save.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, slice, thread};

use anyhow::Result;

use super::check::errors;
use super::folder::Folder;
use super::standing::Standing;

/// Polling works where inotify is silent, as on WSL's Windows drives, and the files are few.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// In an exercise folder: judge the current step each time a file is saved
#[derive(clap::Args)]
#[command(after_help = "Example:\n  workbook watch")]
pub struct Args {}

/// What each file holds. Timestamps can be too coarse to tell two saves apart.
type Snapshot = BTreeMap<PathBuf, Vec<u8>>;

pub fn run(_: Args) -> Result<ExitCode> {
    let folder = Folder::required()?;
    loop {
        let judged = snapshot(&folder.root);
        let is_stale = || snapshot(&folder.root) != judged;
        let terminal = console::Term::stdout();
        if terminal.is_term() {
            terminal.clear_screen()?;
        }
        judge(&folder, is_stale)?;
        println!("\nWatching for the next save. Ctrl-C stops.");
        while !is_stale() {
            thread::sleep(LOOK_EVERY);
        }
    }
}

/// Goes step by step, and stops at the first failure or the next save.
fn judge(folder: &Folder, is_stale: impl Fn() -> bool) -> Result<()> {
    let exercise = &folder.exercise;
    let build = folder.build("dev")?;
    let Some(program) = &build.program else {
        print!("{}", errors(&build));
        return Ok(());
    };
    print!("{}", build.warnings);

    // The step being worked on goes first, since its verdict is what the learner is waiting for.
    let current = folder.current_step();
    let others = (1..=exercise.steps.len()).filter(|&number| number != current);
    let mut standing = Standing::new(exercise);
    for number in [current].into_iter().chain(others) {
        standing.judge(program, &exercise.checks_of(slice::from_ref(exercise.step(number)?))?);
        if standing.has_failure() {
            break;
        }
        println!("{} {}", console::style("passed").green(), exercise.heading(number));
        if is_stale() {
            return Ok(());
        }
    }
    if !standing.has_failure() {
        println!("Running the stage's other checks.");
        standing.judge(program, &exercise.other_checks());
    }
    print!("\n{standing}");
    folder.update_progress(|progress| progress.steps_done = standing.steps_done())
}

fn snapshot(root: &Path) -> Snapshot {
    let mut snapshot = Snapshot::new();
    let mut pending = vec![root.join("src"), root.join("Cargo.toml")];
    // A file may be missing for a moment, while an editor replaces it.
    while let Some(path) = pending.pop() {
        if let Ok(entries) = fs::read_dir(&path) {
            pending.extend(entries.flatten().map(|entry| entry.path()));
        } else if path.extension().is_some_and(|end| end == "rs" || end == "toml") {
            snapshot.extend(fs::read(&path).ok().map(|bytes| (path, bytes)));
        }
    }
    snapshot
}
