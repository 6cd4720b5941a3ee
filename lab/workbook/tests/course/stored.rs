//! Learners keep their folders. One of format 1 must open in every later release, so the texts and
//! names in this file may be added to, but never changed or removed.

use std::fs;

use tempfile::{TempDir, tempdir};

use crate::{assert_has, workbook};

const MARKER: &str = "# Tells `workbook` which exercise this is.\nformat = 1\nstage = 3\n";
const PROGRESS: &str = r#"{"steps_done":2,"hints_given":{"1":3,"3":1}}"#;

/// For each stage, its bugs, and the steps that a folder's `todo!()`s and progress refer to.
const STAGES: [(&str, usize); 7] = [
    ("garbled-export rude-goodbye black-friday", 4),
    ("bad-checksum hot-pipe full-house last-straw", 5),
    ("space-heater second-visit heisenbug cut-short", 5),
    ("one-liner money-back deep-freeze", 4),
    ("five-past squatters rural-users busy-doing-nothing", 5),
    ("eight-cores rough-deploy long-goodbye placebo", 5),
    ("needs-a-nudge ghosts teachers-pet", 5),
];

fn stored(marker: &str) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("workbook.toml"), marker).unwrap();
    folder
}

#[test]
fn a_stored_folder_keeps_its_step_and_its_hints_also_after_notepad() {
    for marker in [MARKER.to_owned(), format!("\u{feff}{}", MARKER.replace('\n', "\r\n"))] {
        let folder = stored(&marker);
        fs::write(folder.path().join(".progress.json"), PROGRESS).unwrap();
        let hints = workbook(folder.path(), &["hint"], 0);
        assert!(hints.starts_with("Step 3 of"), "{hints}");
        assert_eq!(hints.matches("\nHint ").count(), 2, "{hints}");
    }
}

#[test]
fn every_stored_step_and_bug_is_still_known() {
    for ((bugs, steps), stage) in STAGES.into_iter().zip(1..) {
        let marker = format!("format = 1\nstage = {stage}\n");
        workbook(stored(&marker).path(), &["solution", &steps.to_string()], 0);
        for bug in bugs.split(' ') {
            let folder = stored(&format!("{marker}bug = \"{bug}\"\n"));
            let list = workbook(folder.path(), &["list", "1"], 0);
            assert_has(&list, &format!("holds stage {stage}, bug {bug}."));
        }
    }
}
