//! The two encodings of a message.
//!
//! prost maps Rust types to protobuf bytes. JSON is transcoded straight from and to those bytes,
//! guided by static tables, so there is no second set of generated code and no tree in between.

mod check;
mod from_json;
mod schema;
mod to_json;
mod unknown;
mod wire;

pub use schema::Message;

/// How deeply the messages in a body may nest.
pub const MAX_DEPTH: usize = 32;

/// How many nested messages a body may hold. Two bytes on the wire can take a kilobyte in memory.
pub const MAX_PARTS: usize = 500_000;

/// One of the two media types of the v1 APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// `application/json`
    Json,
    /// `application/x-protobuf`
    Protobuf,
}

/// A request's headers name no encoding that the APIs have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum MediaTypeError {
    #[error("Expecting 'Content-Type' to be present")]
    Missing,
    #[error("Expecting 'Content-Type' of application/json or application/x-protobuf")]
    Unsupported,
    #[error("Expecting 'Accept' to allow 'application/x-protobuf' or 'application/json'")]
    NotAcceptable,
}

impl MediaTypeError {
    /// The HTTP status to answer with.
    pub fn status(self) -> u16 {
        match self {
            Self::Missing => 400,
            Self::Unsupported => 415,
            Self::NotAcceptable => 406,
        }
    }
}

/// A body is not the message expected. The answer is always 400.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum DecodeError {
    #[error("Failed to parse body into JSON: {0}")]
    Syntax(serde_json::Error),
    #[error("Failed to convert JSON into {message} protobuf: {cause}")]
    Convert { message: &'static str, cause: serde_json::Error },
    #[error("Failed to parse body into {message} protobuf")]
    Protobuf { message: &'static str },
    #[error(
        "Failed to {} into {message} protobuf: Missing required fields: {}",
        if *encoding == Encoding::Json { "convert JSON" } else { "parse body" },
        fields.join(", ")
    )]
    Missing { encoding: Encoding, message: &'static str, fields: Vec<String> },
    #[error("Nothing was changed, because the field '{field}' {problem}")]
    Unknown { field: String, problem: String },
    #[error("The body nests messages more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("The body holds more than {MAX_PARTS} nested messages: split it into several calls")]
    TooManyParts,
}

impl Encoding {
    /// In order of preference.
    const ALL: [Encoding; 2] = [Encoding::Json, Encoding::Protobuf];

    /// The value for a `Content-Type` header.
    pub fn media_type(self) -> &'static str {
        match self {
            Encoding::Json => "application/json",
            Encoding::Protobuf => "application/x-protobuf",
        }
    }

    /// The encoding that a `Content-Type` header names. Parameters are ignored.
    pub fn from_content_type(header: Option<&str>) -> Result<Self, MediaTypeError> {
        let (name, _) = split_parameters(header.ok_or(MediaTypeError::Missing)?);
        let named = |encoding: &Encoding| name.eq_ignore_ascii_case(encoding.media_type());
        Self::ALL.into_iter().find(named).ok_or(MediaTypeError::Unsupported)
    }

    /// An encoding that an `Accept` header allows: JSON if it allows both, or is absent.
    pub fn from_accept(header: Option<&str>) -> Result<Self, MediaTypeError> {
        let header = header.unwrap_or("*/*");
        let allowed = |encoding: &Encoding| {
            let most_specific =
                [encoding.media_type(), "application/*", "*/*"].into_iter().find_map(|wanted| {
                    let mut ranges = header.split(',').map(split_parameters);
                    ranges.find(|(name, _)| name.eq_ignore_ascii_case(wanted))
                });
            most_specific.is_some_and(|(_, parameters)| {
                let quality = parameters.split(';').find_map(|p| p.trim().strip_prefix("q="));
                quality.and_then(|q| q.parse::<f32>().ok()) != Some(0.0)
            })
        };
        Self::ALL.into_iter().find(allowed).ok_or(MediaTypeError::NotAcceptable)
    }

    /// Reads a message. Every required field is then present, and every enum value is known.
    pub fn decode<M: Message>(self, body: &[u8]) -> Result<M, DecodeError> {
        let checked = self.to_checked_protobuf(M::SCHEMA, body)?;
        M::decode(&checked[..]).map_err(|_| DecodeError::Protobuf { message: M::SCHEMA.name })
    }

    /// Fails on the first field or enum value that Mesos does not define, which [`Self::decode`]
    /// passes over. `body` is one that decodes.
    pub fn refuse_unknown_fields<M: Message>(self, body: &[u8]) -> Result<(), DecodeError> {
        let checked = match self {
            Encoding::Json => unknown::in_json(
                M::SCHEMA,
                &serde_json::from_slice(body).map_err(DecodeError::Syntax)?,
            ),
            Encoding::Protobuf => unknown::in_protobuf(M::SCHEMA, body),
        };
        checked
            .map_err(|unknown::Unknown { field, problem }| DecodeError::Unknown { field, problem })
    }

    fn to_checked_protobuf(
        self,
        schema: &'static schema::Schema,
        body: &[u8],
    ) -> Result<Vec<u8>, DecodeError> {
        if self == Encoding::Protobuf {
            return check::check(schema, body, self);
        }
        match from_json::transcode(schema, body) {
            Ok(protobuf) => check::check(schema, &protobuf, self),
            Err(cause) if cause.is_data() => {
                Err(DecodeError::Convert { message: schema.name, cause })
            }
            Err(cause) => Err(DecodeError::Syntax(cause)),
        }
    }

    /// Writes a message. JSON is compact and all ASCII.
    pub fn encode<M: Message>(self, message: &M) -> Vec<u8> {
        let protobuf = message.encode_to_vec();
        if self == Encoding::Protobuf {
            return protobuf;
        }
        let mut json = Vec::with_capacity(protobuf.len() * 3);
        to_json::transcode(M::SCHEMA, &protobuf, &mut json);
        json
    }
}

/// A message's JSON as a tree, to embed in a larger document.
///
/// Gives `null` for a message nested far beyond [`MAX_DEPTH`], which no decoded one is.
pub fn to_json_value<M: Message>(message: &M) -> serde_json::Value {
    serde_json::from_slice(&Encoding::Json.encode(message)).unwrap_or_default()
}

fn split_parameters(media_range: &str) -> (&str, &str) {
    let (name, parameters) = media_range.split_once(';').unwrap_or((media_range, ""));
    (name.trim(), parameters)
}
