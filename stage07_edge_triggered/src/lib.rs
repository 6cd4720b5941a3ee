//! Stage 7: edge-triggered loops that each accept, tuned.
