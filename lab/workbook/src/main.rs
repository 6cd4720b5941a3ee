//! The `workbook` command.

mod page;

fn main() {}
