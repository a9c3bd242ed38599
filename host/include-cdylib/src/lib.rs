//! Embeds the shared library that Cargo has built of a dependency.
//!
//! `cargo install` installs no `cdylib`, and stable Cargo has no way to depend on one. But it builds
//! every crate type of a dependency, and puts the `cdylib` beside the `rlib` that it names to the
//! compiler. A second run of Cargo from a build script would compile the dependencies twice.

use std::path::PathBuf;

use proc_macro::{Literal, TokenStream};

/// The bytes of the `cdylib` of the crate with this name, which must also be an `rlib`.
///
/// There are none under `cargo check`, which links nothing.
#[proc_macro]
pub fn include_cdylib(name: TokenStream) -> TokenStream {
    let prefix = format!("{name}=");
    let named = std::env::args_os()
        .filter_map(|it| Some(PathBuf::from(it.to_str()?.strip_prefix(&prefix)?)));
    let rlib = named.into_iter().find(|path| path.extension().is_some_and(|it| it == "rlib"));
    // A target that is linked statically has no shared libraries.
    let cdylib = rlib.map(|rlib| rlib.with_extension("so")).filter(|path| path.exists());
    let code = match cdylib.and_then(|path| std::path::absolute(path).ok()) {
        Some(path) => format!("include_bytes!({})", Literal::string(&path.to_string_lossy())),
        None => "b\"\"".into(),
    };
    code.parse().expect("both are expressions")
}
