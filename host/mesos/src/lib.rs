//! The messages of the Mesos v1 APIs, and Proffer's own link between master and agent.
//!
//! The types are generated from `proto/`. [`Encoding`] reads and writes them as protobuf or as
//! Mesos's dialect of JSON, and [`recordio`] frames them on a stream. [`text`] and [`duration`]
//! read what operators type, and [`legacy`] writes the forms of the older HTTP endpoints.

mod calls;
mod checks;
mod codec;
pub mod container;
pub mod duration;
mod id;
pub mod legacy;
pub mod link;
pub mod mistyped;
pub mod recordio;
mod resource;
mod status;
mod task;
pub mod text;

pub use codec::{
    DecodeError, Encoding, MAX_DEPTH, MAX_PARTS, MediaTypeError, Message, to_json_value,
};
pub use generated::mesos::v1::{self, executor, operator, scheduler};
pub use id::{IdError, validate_id};
pub use resource::{ranges, scalar};
pub use task::Unsupported;

/// The size of a call to the scheduler, operator or executor API.
pub const MAX_CALL_BYTES: usize = 16 << 20;

/// The Mesos release whose APIs these are. Clients read it from `/version`.
pub const MESOS_VERSION: &str = "1.11.0";

#[allow(missing_docs, clippy::large_enum_variant, clippy::enum_variant_names)]
mod generated {
    pub mod mesos {
        /// The messages that all three APIs share.
        pub mod v1 {
            include!(concat!(env!("OUT_DIR"), "/mesos.v1.rs"));

            /// The calls and events of `/api/v1/executor`.
            pub mod executor {
                include!(concat!(env!("OUT_DIR"), "/mesos.v1.executor.rs"));
            }
            /// The calls, responses and events of a master's `/api/v1`.
            pub mod operator {
                include!(concat!(env!("OUT_DIR"), "/mesos.v1.operator.rs"));
            }
            /// The calls and events of `/api/v1/scheduler`.
            pub mod scheduler {
                include!(concat!(env!("OUT_DIR"), "/mesos.v1.scheduler.rs"));
            }
        }
    }
    pub mod proffer {
        pub mod link {
            include!(concat!(env!("OUT_DIR"), "/proffer.link.rs"));
        }
    }
}
