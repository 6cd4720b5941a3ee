//! `workbook check` in an exercise folder: builds the learner's server and judges it.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::cargo::Build;
use super::folder::Folder;
use super::standing::Standing;
use crate::Misuse;
use crate::check::{Args, Format, Verdict, select};
use crate::output::{print, remark};

pub fn run(folder: &Folder, args: &Args) -> Result<ExitCode> {
    let (exercise, stage) = (&folder.exercise, folder.exercise.stage);
    if args.stage.is_some_and(|asked| asked != stage) {
        let message = format!("this folder holds {stage}; to check one of ours, leave it first");
        return Err(Misuse(message).into());
    }
    let checks = select(stage, &args.only)?;
    let build = folder.build("dev")?;
    let Some(program) = &build.program else {
        print(&match args.format {
            Format::Text => errors(&build),
            Format::Json => {
                let stage = stage.number();
                format!(
                    "{:#}\n",
                    json!({ "stage": stage, "compile_errors": build.errors, "checks": [] })
                )
            }
        })?;
        return Ok(ExitCode::FAILURE);
    };
    if !build.warnings.is_empty() {
        remark(build.warnings.trim_end_matches('\n'));
    }

    let mut standing = Standing::new(exercise);
    standing.judge(program, &checks);
    let verdict = Verdict::new(stage, standing.reports.clone());
    if !args.only.is_empty() {
        // A few checks say nothing about the steps.
        print(&verdict.render(args.format)?)?;
        return Ok(verdict.exit_code());
    }
    print(&match args.format {
        Format::Text => format!("{standing}\n{}", standing.overview()),
        Format::Json => {
            let mut json = json!(verdict);
            json["steps"] = standing.steps_as_json();
            format!("{json:#}\n")
        }
    })?;
    folder.update_progress(|progress| progress.steps_done = standing.steps_done())?;
    Ok(verdict.exit_code())
}

pub fn errors(build: &Build) -> String {
    format!("{}\n\nIt does not compile, so no check was run.\n", build.errors.trim_end())
}
