//! Write a Proffer offer policy in Rust.
