//! What each type in a handler's signature adds to the description of its route.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Request};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::AppendHeaders;
use proffer_access::Caller;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::Operation;
use crate::change::{Author, Message};
use crate::http::json_error::{Document, JsonError, Parameters};
use crate::term::Term;

/// A handler whose arguments and answer can all be described.
pub(crate) trait Signature<Arguments> {
    fn describe(operation: &mut Operation);
}

macro_rules! signatures {
    ($(($($argument:ident)*))*) => {$(
        impl<F, R, $($argument: Argument),*> Signature<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R,
            R: Future<Output: Answer>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                R::Output::describe(operation);
            }
        }
    )*};
}

signatures!((A) (A B) (A B C) (A B C D) (A B C D E));

pub(crate) trait Argument {
    fn describe(operation: &mut Operation);
}

impl Argument for Caller {
    fn describe(_: &mut Operation) {}
}

impl Argument for Author {
    fn describe(operation: &mut Operation) {
        Parameters::<Message>::describe(operation);
    }
}

impl Argument for Term {
    fn describe(operation: &mut Operation) {
        let responses = &mut operation.json["responses"];
        responses["307"]["description"] = "Another master leads: `Location` names it.".into();
        responses["503"]["description"] =
            "No master leads, or the store cannot be written. With `Retry-After`, try again."
                .into();
    }
}

impl<T: JsonSchema> Argument for Document<T> {
    fn describe(operation: &mut Operation) {
        let fields = inline::<T>();
        operation.json["requestBody"] = json!({
            "required": fields.get("required").is_some(),
            "content": {"application/json": {
                "schema": operation.schemas.requests.subschema_for::<T>(),
            }},
        });
    }
}

/// A bare body is a module.
impl Argument for Body {
    fn describe(operation: &mut Operation) {
        operation.json["requestBody"] =
            json!({"required": true, "content": {"application/wasm": {}}});
    }
}

macro_rules! files {
    ($($(#[$about:meta])* $name:ident: $($media_type:literal)*;)*) => {$(
        $(#[$about])*
        pub(crate) struct $name(pub Body);

        impl<S: Sync> axum::extract::FromRequest<S> for $name {
            type Rejection = std::convert::Infallible;

            async fn from_request(request: Request, _: &S) -> Result<Self, Self::Rejection> {
                Ok(Self(request.into_body()))
            }
        }

        impl Argument for $name {
            fn describe(operation: &mut Operation) {
                operation.json["requestBody"] =
                    json!({"required": true, "content": {$($media_type: {}),*}});
            }
        }
    )*};
}

files! {
    /// A body that is a data table's file.
    TableFile: "text/csv" "application/json";
    /// A body that is a cluster file.
    TextFile: "application/toml" "application/json";
}

impl<T: JsonSchema> Argument for Parameters<T> {
    fn describe(operation: &mut Operation) {
        let fields = inline::<T>();
        let required = fields["required"].as_array().map_or(&[][..], Vec::as_slice);
        for (name, schema) in fields["properties"].as_object().into_iter().flatten() {
            operation.add_parameter(json!({
                "name": name,
                "in": "query",
                "required": required.iter().any(|it| it == name),
                "description": schema["description"].as_str().unwrap_or_default(),
                "schema": never_null(schema.clone()),
            }));
        }
    }
}

impl Argument for Path<String> {
    fn describe(operation: &mut Operation) {
        let segments = operation.path.split('/');
        for name in segments.filter_map(|it| it.strip_prefix('{')?.strip_suffix('}')) {
            operation.add_parameter(
                json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
            );
        }
    }
}

pub(crate) trait Answer {
    fn describe(operation: &mut Operation);
}

impl<T: JsonSchema> Answer for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.json["responses"]["200"] = json!({
            "description": "Done.",
            "content": {"application/json": {
                "schema": operation.schemas.answers.subschema_for::<T>(),
            }},
        });
    }
}

/// An answer that is a file.
pub(crate) struct Binary(pub Vec<u8>);

impl axum::response::IntoResponse for Binary {
    fn into_response(self) -> axum::response::Response {
        self.0.into_response()
    }
}

impl Answer for Binary {
    fn describe(operation: &mut Operation) {
        operation.json["responses"]["200"] =
            json!({"description": "Done.", "content": {"application/octet-stream": {}}});
    }
}

/// An answer that a browser saves under this name, and never shows.
pub(crate) struct Download {
    pub name: String,
    pub headers: Vec<(&'static str, u64)>,
    pub body: Body,
}

impl axum::response::IntoResponse for Download {
    fn into_response(self) -> axum::response::Response {
        let disposition =
            format!("attachment; filename*=UTF-8''{}", proffer_client::segment(&self.name));
        let kind =
            [(CONTENT_TYPE, "application/octet-stream".into()), (CONTENT_DISPOSITION, disposition)];
        (kind, AppendHeaders(self.headers), self.body).into_response()
    }
}

impl Answer for Download {
    fn describe(operation: &mut Operation) {
        Binary::describe(operation);
    }
}

impl<T: Answer> Answer for Result<T, JsonError> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

impl Operation<'_> {
    fn add_parameter(&mut self, parameter: Value) {
        match &mut self.json["parameters"] {
            Value::Array(parameters) => parameters.push(parameter),
            none => *none = json!([parameter]),
        }
    }
}

/// A schema that refers to no other.
fn inline<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// A query string can leave a parameter out, but cannot spell `null`.
fn never_null(mut schema: Value) -> Value {
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    schema
}
