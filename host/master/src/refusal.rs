use std::fmt::Display;

/// Why a call was turned down, as its HTTP answer. A refused call changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RefusedCall {
    /// The HTTP status.
    pub status: u16,
    /// The body, in plain text.
    pub message: String,
}

impl RefusedCall {
    pub(crate) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    pub(crate) fn unsupported(feature: impl Display) -> Self {
        Self::new(501, format!("Proffer does not support {feature}"))
    }
}

/// Returns an error with the given text unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($text)+));
        }
    };
}
pub(crate) use ensure;

/// The part of a call that its type calls for.
pub(crate) fn present<T>(part: Option<T>, name: &str) -> Result<T, String> {
    part.ok_or_else(|| format!("Expecting '{name}' to be present"))
}
