//! Stage 5: a reactor, workers and timeouts.
