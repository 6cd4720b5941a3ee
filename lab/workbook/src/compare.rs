//! `workbook compare`: the models side by side.
//!
//! Measuring ends in a [`Report`]. Tables, sentences and charts are drawn from that alone, so a
//! saved report can be drawn again anywhere.

mod chart;
mod cores;
mod entrant;
mod export;
mod figures;
pub mod knobs;
mod plan;
mod race;
mod report;
mod round;
mod table;
pub mod text;
pub mod units;
mod verdict;
pub mod workload;

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::check::print;
pub use plan::scale_down;
use report::Report;
use workload::Kind;

const EXAMPLES: &str = "\
Examples:
  workbook compare
  workbook compare --full --html report.html
  workbook compare 1 3 tokio --workload busy --connections 2000
  workbook compare 6 '6 --balance least-connections' --workload mixed
  workbook compare 3 --with 'mine=./server --port {port}'";

/// Load the servers in turn, and show them side by side
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    plan: plan::Plan,

    /// Draw a report that --json saved, and measure nothing
    #[arg(long, value_name = "FILE", help_heading = "Output", conflicts_with_all = ["Choices", "Knobs"])]
    from: Option<PathBuf>,

    /// Print every figure, as --full and --workload do
    #[arg(long, help_heading = "Output")]
    details: bool,

    /// Save all figures; `-` prints them in place of the table
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    json: Option<PathBuf>,

    /// Save a self-contained page of charts
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,

    /// Save each chart as SVG and each table as Markdown
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    export: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let report = match &args.from {
        Some(path) => Report::read(path)?,
        None => {
            let schedule = args.plan.schedule()?;
            args.try_outputs()?;
            schedule.run()?
        }
    };
    // Files first: a closed pipe must not cost the user minutes of measuring.
    let saved = args.save(&report);
    if ![&args.json, &args.html].into_iter().flatten().any(|path| is_stdout(path)) {
        let is_brief = !args.details && report.workloads.len() == Kind::DEFAULT.len();
        let overview = text::overview(&report).filter(|_| is_brief);
        print(&overview.unwrap_or_else(|| text::details(&report)))?;
    }
    saved?;
    Ok(ExitCode::from(u8::from(args.from.is_none() && report.has_failures())))
}

impl Args {
    /// Finds a mistyped path before the run, and leaves an earlier report as it is.
    fn try_outputs(&self) -> Result<()> {
        for path in [&self.json, &self.html].into_iter().flatten() {
            if is_stdout(path) {
                continue;
            }
            let is_new = path.symlink_metadata().is_err();
            let opened = OpenOptions::new().append(true).create(true).open(path);
            opened.with_context(|| cannot_write(path))?;
            if is_new {
                fs::remove_file(path)?;
            }
        }
        if let Some(folder) = &self.export {
            fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
        }
        Ok(())
    }

    fn save(&self, report: &Report) -> Result<()> {
        if let Some(path) = &self.json {
            write(path, &(serde_json::to_string_pretty(report)? + "\n"))?;
        }
        if let Some(path) = &self.html {
            write(path, &export::page(report)?)?;
        }
        if let Some(folder) = &self.export {
            fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
            for (name, content) in export::files(report)? {
                write(&folder.join(name), &content)?;
            }
        }
        Ok(())
    }
}

/// Run the tokio server that `compare` enters
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct TokioArgs {
    #[arg(allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

pub fn serve_tokio(args: TokioArgs) -> ExitCode {
    tokio_peer::main(["serve-tokio".into()].into_iter().chain(args.flags).collect())
}

fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

fn write(path: &Path, content: &str) -> Result<()> {
    match is_stdout(path) {
        true => Ok(print(content)?),
        false => fs::write(path, content).with_context(|| cannot_write(path)),
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
