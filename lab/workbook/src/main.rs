//! The `workbook` command.

mod check;
mod compare;
mod course;
mod doctor;
mod grade;
mod load;
mod machine;
mod output;
mod page;
mod serve;
mod stage;
mod trace;
mod with;

use std::fmt;
use std::process::ExitCode;

use clap::Parser;

/// Run, compare, trace and check seven models of a Linux server, and build them yourself
#[derive(Parser)]
#[command(name = "workbook", version, after_help = "Example: workbook compare")]
enum Command {
    Compare(compare::Args),
    Load(load::Args),
    Doctor(doctor::Args),
    #[command(hide = true)]
    ServeTokio(compare::TokioArgs),
    Serve(serve::Args),
    Check(check::Args),
    Trace(trace::Args),
    Start(course::start::Args),
    List(course::list::Args),
    Watch(course::watch::Args),
    Hint(course::hint::Args),
    Solution(course::solution::Args),
    Grade(grade::Args),
    #[command(hide = true)]
    Judge(grade::judge::Args),
    #[command(hide = true)]
    Confine(grade::sandbox::Args),
}

/// An error in what the user asked for, as opposed to one in doing it.
#[derive(Debug)]
pub struct Misuse(pub String);

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Misuse {}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Compare(args) => compare::run(args),
        Command::Load(args) => load::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::ServeTokio(args) => Ok(compare::serve_tokio(args)),
        Command::Serve(args) => serve::run(args),
        Command::Check(args) => check::run(args),
        Command::Trace(args) => trace::run(args),
        Command::Start(args) => course::start::run(args),
        Command::List(args) => course::list::run(args),
        Command::Watch(args) => course::watch::run(args),
        Command::Hint(args) => course::hint::run(args),
        Command::Solution(args) => course::solution::run(args),
        Command::Grade(args) => grade::run(args),
        Command::Judge(args) => grade::judge::run(args),
        Command::Confine(args) => grade::sandbox::run(args),
    };
    outcome.unwrap_or_else(|error| {
        output::remark(&format!("error: {error:#}"));
        ExitCode::from(if error.is::<Misuse>() { 2 } else { 1 })
    })
}
