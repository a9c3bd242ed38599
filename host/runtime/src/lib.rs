//! Admits a WebAssembly policy and runs its hooks within limits.
