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

    /// The steps so far. The middle of a long story is left out.
    pub fn steps(&self) -> Vec<String> {
        let mut steps = self.lock().clone();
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
