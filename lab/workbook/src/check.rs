//! `workbook check`: judges a server from outside.

pub mod text;

use std::process::ExitCode;

use harness::check::{self, Check, Report, Status, Subject};
use harness::server::Launch;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::Misuse;
use crate::course::{self, folder::Folder};
use crate::output::print;
use crate::stage::Stage;

/// Judge a server: does it behave, and is it the model that it claims to be?
#[derive(clap::Args)]
#[command(after_help = "Examples:
  workbook check 3
  workbook check 5 --only idle_timeout,job_timeout
  workbook check 3 --command './my-server --port {port}'")]
pub struct Args {
    /// The stage whose checks to run: 3, 03 or its folder's name. In an exercise folder, leave it
    /// out: your own server is built and judged
    pub stage: Option<Stage>,

    /// Judge this server, not ours. {port} is filled in, and {protocol} with echo or redis
    #[arg(long)]
    pub command: Option<String>,

    /// Run only the checks with these names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub only: Vec<String>,

    /// Show the stage's checks, and run none
    #[arg(long, conflicts_with_all = ["command", "format"])]
    pub list: bool,

    /// How to print the results
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    pub format: Format,
}

/// How results are printed.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The results of one run.
#[derive(Serialize)]
pub struct Verdict {
    pub stage: u8,
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub checks: Vec<Report>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let which = || Misuse("say which stage to check, as in: workbook check 3".to_owned());
    let folder = Folder::around_here()?;
    let implied = folder.as_ref().map(|folder| folder.exercise.stage);
    let stage = args.stage.or(implied).ok_or_else(which)?;
    let checks = select(stage, &args.only)?;
    if args.list {
        print(&text::list(&checks))?;
        return Ok(ExitCode::SUCCESS);
    }
    let launch = match (&args.command, &folder) {
        (Some(command), _) => {
            Launch::foreign(command).map_err(|error| Misuse(error.to_string()))?
        }
        (None, Some(folder)) => return course::check::run(folder, &args),
        (None, None) => Launch::stage(stage.serve_command()?),
    };
    let verdict = judge(launch, stage, &checks);
    print(&verdict.render(args.format)?)?;
    Ok(verdict.exit_code())
}

/// The checks of `stage` that have these names; with no names, all of them.
pub fn select(stage: Stage, names: &[String]) -> Result<Vec<&'static Check>, Misuse> {
    let number = stage.number();
    if names.is_empty() {
        return Ok(check::for_stage(number).collect());
    }
    let hint = |error| Misuse(format!("{error}; see: workbook check {number} --list"));
    check::named(number, names).map_err(hint)
}

/// Runs `checks` on the servers that `launch` starts, with a progress bar on a terminal.
pub fn judge(launch: Launch, stage: Stage, checks: &[&Check]) -> Verdict {
    let style = ProgressStyle::with_template("checking {bar:30} {pos}/{len} {wide_msg}");
    let bar = ProgressBar::new(checks.len() as u64).with_style(style.expect("a valid template"));
    bar.tick();
    let reports = check::run(&Subject::new(launch, stage.number()), checks, |report| {
        bar.set_message(report.name.clone());
        bar.inc(1);
    });
    bar.finish_and_clear();
    Verdict::new(stage, reports)
}

impl Verdict {
    /// Counts the results.
    pub fn new(stage: Stage, checks: Vec<Report>) -> Self {
        let count = |status| checks.iter().filter(|report| report.status == status).count();
        Self {
            stage: stage.number(),
            passed: count(Status::Passed),
            failed: count(Status::Failed),
            skipped: count(Status::Skipped),
            checks,
        }
    }

    /// Success means that something was shown to hold, and nothing was shown not to.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(u8::from(self.failed > 0 || self.passed == 0))
    }

    /// Every check's result, and the story of the failures.
    pub fn render(&self, format: Format) -> serde_json::Result<String> {
        match format {
            Format::Text => Ok(text::verdict(self)),
            Format::Json => Ok(serde_json::to_string_pretty(self)? + "\n"),
        }
    }
}
