//! Stage 2: one thread that waits with select or poll.
