//! The given code: everything a server needs that is not its model.
