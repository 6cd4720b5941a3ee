//! `workbook serve`: runs one stage.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::stage::Stage;

/// Run one stage
#[derive(clap::Args)]
#[command(after_help = "Example: workbook serve 3 --protocol redis --listen 127.0.0.1:6400")]
pub struct Args {
    /// A stage (3, 03 or its folder's name), then that stage's flags. `serve 3 --help` lists them
    #[arg(value_names = ["STAGE", "FLAGS"], required = true, num_args = 1.., trailing_var_arg = true)]
    words: Vec<OsString>,
}

pub fn run(Args { mut words }: Args) -> anyhow::Result<ExitCode> {
    let name = words.remove(0);
    let stage = name.to_string_lossy().parse::<Stage>();
    Ok(stage.map_err(|reason| crate::Misuse(format!("no stage {name:?}: {reason}")))?.serve(words))
}
