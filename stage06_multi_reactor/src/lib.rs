//! Stage 6: an acceptor and a pool of event loops.
