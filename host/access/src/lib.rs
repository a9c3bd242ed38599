//! Who may do what on a master or an agent.
//!
//! [`Routes`] makes every route state its [`Need`], and a [`Listener`] serves them behind the gate
//! that identifies the [`Caller`] and turns away other sites' pages. `docs/security.md` lists the
//! promises.

mod caller;
mod credentials;
mod gate;
mod listener;
mod pipelining;
mod refusals;
mod routes;
mod secret;
mod socket;
mod tls;
mod user;

pub use caller::{Caller, Denied, Right, Tenant};
pub use credentials::{Credential, Credentials, CredentialsError};
pub use listener::{Answerer, ListenError, ListenOptions, Listener};
pub use routes::{Need, ROUTE_LIST, Route, Routes};
pub use secret::Secret;
pub use socket::LocalSocket;
pub use tls::{Tls, TlsError, crypto_provider};
pub use user::LocalUser;
