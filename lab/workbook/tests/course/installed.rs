//! Installed, `workbook` needs no checkout. These install the last commit, from a clone that is
//! deleted before anything runs.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::{TempDir, tempdir};

use crate::{assert_has, checkout, expect};

fn clone() -> TempDir {
    let clone = tempdir().unwrap();
    expect(Command::new("git").args(["clone", "--quiet"]).arg(checkout()).arg(clone.path()), 0);
    clone
}

/// Both ways of installing build the same dependencies, so they share a target directory.
fn building(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("installed"));
    command
}

fn use_it(program: &Path) {
    let home = tempdir().unwrap();
    let run = |directory: &Path, line: &str, code| {
        expect(Command::new(program).args(line.split(' ')).current_dir(directory), code)
    };
    assert_has(&run(home.path(), "compare 1 3 --workload one --rounds 1", 0), "epoll");
    assert_has(&run(home.path(), "trace 3", 0), "epoll");
    assert_has(&run(home.path(), "check 1", 0), "passed");
    run(home.path(), "start 3 mine", 0);
    assert_has(&run(&home.path().join("mine"), "check", 1), "Step 1 of 5");
}

#[test]
#[ignore = "makes a release build"]
fn with_cargo_install() {
    let (clone, root) = (clone(), tempdir().unwrap());
    let url = format!("file://{}", clone.path().display());
    let mut cargo = building(env!("CARGO"));
    cargo.args(["install", "--locked", "--git", &url, "workbook", "--root"]).arg(root.path());
    expect(&mut cargo, 0);
    drop(clone);
    use_it(&root.path().join("bin/workbook"));
}

#[test]
#[ignore = "makes a release build"]
fn from_the_release_archive() {
    let (clone, root) = (clone(), tempdir().unwrap());
    expect(building(clone.path().join("lab/release")).arg(root.path()), 0);
    drop(clone);
    let archive = fs::read_dir(&root).unwrap().next().unwrap().unwrap().path();
    let mut tar = Command::new("tar");
    expect(tar.args(["--strip-components=1", "-xf"]).arg(archive).current_dir(&root), 0);
    use_it(&root.path().join("workbook"));
}
