//! Proffer's own protocol between a master and an agent.
//!
//! The agent sends `GET` [`PATH`] with `Connection: upgrade` and `Upgrade:` [`PROTOCOL`]. After
//! the master's 101, each side sends frames: a 32-bit big-endian length and a protobuf message.
//! Frames are handled in order. Resources are always in the `reservations` format.
//!
//! Every kind of message converts into its frame with `into()`. A frame whose `message` is `None`
//! comes from a newer peer, and is ignored.

use std::io;
use std::marker::PhantomData;

use bytes::{Buf, BufMut, BytesMut};
use tokio_util::codec::{Decoder, Encoder};

pub use crate::generated::proffer::link::*;

/// Where a master accepts links.
pub const PATH: &str = "/proffer/v1/link";

/// The value of the `Upgrade` header, which carries the protocol's version.
pub const PROTOCOL: &str = "proffer-link/1";

/// The largest frame, in bytes.
pub const MAX_FRAME: usize = 64 << 20;

/// An agent asked for another protocol. The answer is 426 with this text.
#[derive(Debug, thiserror::Error)]
#[error(
    "This master speaks {PROTOCOL}, but the agent asked for {0:?}: \
     run releases of Proffer that share a link version"
)]
pub struct VersionMismatch(String);

/// Checks the `Upgrade` header of a request for [`PATH`].
pub fn check_upgrade(header: Option<&str>) -> Result<(), VersionMismatch> {
    let offered = header.unwrap_or_default();
    if offered.split(',').any(|protocol| protocol.trim() == PROTOCOL) {
        return Ok(());
    }
    Err(VersionMismatch(offered.to_owned()))
}

/// Reads frames of `In` and writes frames of `Out`.
pub struct Codec<In, Out>(PhantomData<fn(Out) -> In>);

/// The master's end of a link.
pub type MasterCodec = Codec<ToMaster, ToAgent>;

/// The agent's end of a link.
pub type AgentCodec = Codec<ToAgent, ToMaster>;

impl<In, Out> Default for Codec<In, Out> {
    fn default() -> Self {
        Codec(PhantomData)
    }
}

impl<In: prost::Message + Default, Out> Decoder for Codec<In, Out> {
    type Item = In;
    type Error = io::Error;

    // tokio's length-delimited codec would allocate a whole frame on the word of its header.
    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<In>> {
        let Some((header, rest)) = input.split_first_chunk() else { return Ok(None) };
        let length = within_limit(u32::from_be_bytes(*header) as usize)?;
        let Some(frame) = rest.get(..length) else { return Ok(None) };
        let message = In::decode(frame)?;
        input.advance(header.len() + length);
        Ok(Some(message))
    }
}

impl<In, Out: prost::Message> Encoder<Out> for Codec<In, Out> {
    type Error = io::Error;

    fn encode(&mut self, message: Out, out: &mut BytesMut) -> io::Result<()> {
        out.put_u32(within_limit(message.encoded_len())? as u32);
        Ok(message.encode(out)?)
    }
}

fn within_limit(length: usize) -> io::Result<usize> {
    if length <= MAX_FRAME {
        return Ok(length);
    }
    let text = format!("a link frame of {length} bytes is over the limit of {MAX_FRAME}");
    Err(io::Error::new(io::ErrorKind::InvalidData, text))
}

macro_rules! into_frame {
    ($frame:ident, $module:ident: $($kind:ident)*) => {$(
        impl From<$kind> for $frame {
            fn from(message: $kind) -> Self {
                $frame { message: Some($module::Message::$kind(message)) }
            }
        }
    )*};
}

into_frame!(ToMaster, to_master: Register Update ExecutorExited ExecutorMessage Pong Unregister);
into_frame!(ToMaster, to_master: SandboxAnswer Usage);
into_frame!(ToAgent, to_agent: Registered Refused Launch LaunchGroup Kill Acknowledge Ping);
into_frame!(ToAgent, to_agent: FrameworkMessage ShutdownExecutor ShutdownFramework);
into_frame!(ToAgent, to_agent: UpdateFramework Checkpoint ReadSandbox);
