//! The messages of the Mesos v1 APIs, as JSON and protobuf.
