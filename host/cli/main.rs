//! The `proffer` command.
fn main() {}
