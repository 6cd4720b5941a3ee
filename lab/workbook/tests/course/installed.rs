//! Installed, `workbook` needs no checkout. This installs the last commit, from a clone that is
//! deleted before anything runs.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use crate::{assert_has, checkout, expect};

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
fn by_cargo_or_from_the_archive_it_needs_no_checkout() {
    // Both ways share one target directory. It is new, since cargo takes what it once built from
    // a git checkout to be fresh for ever, whatever the commit.
    let [clone, target, root, dist] = [(); 4].map(|()| tempdir().unwrap());
    expect(Command::new("git").args(["clone", "--quiet"]).arg(checkout()).arg(clone.path()), 0);

    let url = format!("file://{}", clone.path().display());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked", "--git", &url, "workbook", "--root"]).arg(root.path());
    expect(cargo.env("CARGO_TARGET_DIR", target.path()), 0);

    let mut release = Command::new(clone.path().join("lab/release"));
    expect(release.arg(dist.path()).env("CARGO_TARGET_DIR", target.path()), 0);
    let archive = fs::read_dir(&dist).unwrap().next().unwrap().unwrap().path();
    let mut tar = Command::new("tar");
    expect(tar.args(["--strip-components=1", "-xf"]).arg(archive).current_dir(&dist), 0);

    drop((clone, target));
    use_it(&root.path().join("bin/workbook"));
    use_it(&dist.path().join("workbook"));
}
