//! Stage 4: a reactor that lends ready connections to workers.
