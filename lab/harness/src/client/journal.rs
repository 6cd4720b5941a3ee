//! The steps that led to a failure.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// How many steps are shown from the beginning, and how many from the end.
const SHOWN: usize = 10;

/// A list of steps that several clients write to.
#[derive(Debug, Clone, Default)]
pub struct Journal(Arc<Mutex<Vec<String>>>);

impl Journal {
    /// Adds a step.
    pub fn note(&self, step: impl Into<String>) {
        self.lock().push(step.into());
    }

    /// The steps so far. A run of one step is told once, and the middle of a long story is left out.
    pub fn steps(&self) -> Vec<String> {
        let tell = |run: &[String]| match run.len() {
            1 => run[0].clone(),
            times => format!("{} ({times} times)", run[0]),
        };
        let mut steps: Vec<_> = self.lock().chunk_by(String::eq).map(tell).collect();
        if steps.len() > 2 * SHOWN + 1 {
            let middle = SHOWN..steps.len() - SHOWN;
            let summary = format!("({} more steps)", middle.len());
            steps.splice(middle, [summary]);
        }
        steps
    }

    fn lock(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_step_does_not_crowd_out_the_others() {
        let journal = Journal::default();
        journal.note("A connects");
        (0..40).for_each(|_| journal.note("A sends x"));
        journal.note("A reads");
        assert_eq!(journal.steps(), ["A connects", "A sends x (40 times)", "A reads"]);
    }
}
