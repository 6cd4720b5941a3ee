//! The first things that a server does.

use super::{Check, Needs, Outcome, Scene};

pub const CHECKS: &[Check] = &[Check {
    name: "echoes",
    claim: "sends a line back",
    stages: 1..=7,
    needs: Needs::Any,
    cause: "The connection is not read, or the protocol's output is not written.",
    chapter: 1,
    run: echoes,
}];

fn echoes(scene: &Scene) -> Outcome {
    let server = scene.start()?;
    Ok(scene.connect(&server, "A")?.ping()?)
}
