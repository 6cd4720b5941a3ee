//! Recorded runs: a command's output, and the step-through page of a trace.

use anyhow::Result;
use mdbook_core::utils::fs::path_to_root;

use super::captioned;
use crate::page::{Page, SOURCE};
use crate::record::Recording;

/// What a command printed when it was recorded.
pub fn output(command: &str) -> Result<String> {
    let run = Recording::output(command).load()?;
    let caption = format!("$ {}", command.trim_start_matches("! "));
    Ok(captioned(&caption, "text,output", &run.output))
}

/// The recorded trace of some stages, in a frame.
pub fn timeline(page: &Page, stages: &[&str]) -> Result<String> {
    let recording = Recording::timeline(stages);
    recording.load()?;
    let up = path_to_root(page.path.strip_prefix(SOURCE)?);
    let url = format!("{up}recorded/{}.html", recording.name);
    let stages = stages.join(" ");
    Ok(format!(
        "\n<figure class=\"timeline\">\
         <iframe src=\"{url}\" title=\"Trace of stages {stages}\" loading=\"lazy\"></iframe>\
         <figcaption>A recorded run of <code>cargo workbook trace {stages}</code>. \
         Click it and step with the arrow keys, or <a href=\"{url}\">give it the whole window</a>.\
         </figcaption></figure>\n"
    ))
}
