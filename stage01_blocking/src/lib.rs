//! Stage 1: a thread per connection.
