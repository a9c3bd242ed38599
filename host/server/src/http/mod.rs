//! What all routes share: their table, who leads, bodies, errors and the OpenAPI description.

pub(crate) mod app;
pub(crate) mod body;
pub(crate) mod json_error;
pub(crate) mod openapi;
pub(crate) mod routes;
pub(crate) mod text_error;
