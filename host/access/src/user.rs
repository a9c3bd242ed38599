//! The users of this machine.

use std::fmt;

use nix::unistd::{Uid, User};

/// A user of this machine. It is shown by name, in quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalUser {
    /// Its number.
    pub uid: u32,
}

impl LocalUser {
    /// The user whom this process runs as.
    pub fn current() -> Self {
        LocalUser { uid: Uid::effective().as_raw() }
    }

    /// Whether it is the superuser.
    pub fn is_root(self) -> bool {
        self.uid == 0
    }

    /// Whether it is root or this process's own user, either of whom can do all that it can.
    pub fn controls_this_process(self) -> bool {
        self.is_root() || self == Self::current()
    }

    /// Its name, or its number if it has none, as in many containers. This may ask a directory
    /// server.
    pub fn name(self) -> String {
        let user = User::from_uid(self.uid.into()).ok().flatten();
        user.map_or_else(|| self.uid.to_string(), |user| user.name)
    }
}

impl fmt::Display for LocalUser {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}", self.name())
    }
}
