//! The ids of agents, frameworks, executors, tasks, offers and operations.

use std::fmt;

use crate::v1;

const MAX_BYTES: usize = 255;

/// Why a string cannot be an id.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum IdError {
    #[error("ID must not be empty")]
    Empty,
    #[error("ID must not be greater than {MAX_BYTES} characters")]
    TooLong,
    #[error("'{0}' is disallowed")]
    Dots(String),
    #[error("'{}' contains invalid characters", .0.escape_debug())]
    Character(String),
}

/// Checks that `id` is safe as the name of one directory, which is what it becomes on an agent.
pub fn validate_id(id: &str) -> Result<(), IdError> {
    match id {
        "" => Err(IdError::Empty),
        "." | ".." => Err(IdError::Dots(id.to_owned())),
        _ if id.len() > MAX_BYTES => Err(IdError::TooLong),
        _ if id.contains(|c: char| c == '/' || c == '\\' || c.is_ascii_control()) => {
            Err(IdError::Character(id.to_owned()))
        }
        _ => Ok(()),
    }
}

macro_rules! ids {
    ($($id:ident)*) => {$(
        impl From<String> for v1::$id {
            fn from(value: String) -> Self {
                Self { value }
            }
        }

        impl From<&str> for v1::$id {
            fn from(value: &str) -> Self {
                value.to_owned().into()
            }
        }

        impl fmt::Display for v1::$id {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.value.fmt(f)
            }
        }
    )*};
}

ids!(AgentId ExecutorId FrameworkId OfferId OperationId TaskId);
