//! Our own routes, each added to the router and to its OpenAPI description in one step.
//!
//! Parameters, bodies and answers are read off a handler's signature, so they cannot drift.

mod signature;

pub(crate) use self::signature::{Binary, Download, TableFile, TextFile};
use axum::Json;
use axum::handler::Handler;
use axum::http::header::CONTENT_TYPE;
use bytes::Bytes;
use proffer_access::{Need, ROUTE_LIST, Route, Routes};
use proffer_mesos::link;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use self::signature::{Answer, Signature};
use crate::http::app::App;
use crate::http::json_error::Problem;

const PREFIX: &str = "/proffer/v1/";
const DESCRIPTION: &str = "/proffer/v1/openapi.json";

#[derive(Default)]
pub(crate) struct Api {
    routes: Routes<App>,
    paths: Value,
    schemas: Schemas,
}

/// A field with a default is optional in a request, and always there in an answer.
struct Schemas {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

impl Default for Schemas {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self {
            requests: settings.clone().for_deserialize().into_generator(),
            answers: settings.for_serialize().into_generator(),
        }
    }
}

/// One method on one path, while it is being described.
pub(crate) struct Operation<'a> {
    path: &'a str,
    json: &'a mut Value,
    schemas: &'a mut Schemas,
}

macro_rules! methods {
    ($($method:ident)*) => {$(
        pub fn $method<H, T: 'static, Arguments>(
            mut self,
            path: &str,
            needs: Need,
            handler: H,
            summary: &str,
        ) -> Self
        where
            H: Handler<T, App> + Signature<Arguments>,
        {
            H::describe(&mut self.operation(stringify!($method), path, needs, summary));
            Self { routes: self.routes.$method(path, needs, handler), ..self }
        }
    )*};
}

impl Api {
    methods!(get post delete);

    /// The routes, and one more that serves their description.
    pub fn finish(mut self) -> Routes<App> {
        let mut itself = self.operation("get", DESCRIPTION, Need::Read, "Show this description");
        Json::<Value>::describe(&mut itself);
        let mut list = self.operation("get", ROUTE_LIST, Need::Read, "List every route");
        Json::<Vec<Route>>::describe(&mut list);
        let joining = self.operation("get", link::PATH, Need::Agent, "Open an agent's link");
        joining.json["responses"]["101"]["description"] =
            format!("Upgraded to `{}`, which only `proffer agent` speaks.", link::PROTOCOL).into();

        let mut schemas = self.schemas.requests.take_definitions(true);
        schemas.extend(self.schemas.answers.take_definitions(true));
        let document = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Proffer",
                "version": env!("CARGO_PKG_VERSION"),
                "description": "The master's own routes. Times are seconds since the epoch.",
            },
            "paths": self.paths,
            "components": {
                "schemas": schemas,
                "securitySchemes": {"basic": {"type": "http", "scheme": "basic"}},
            },
        });
        let answer = ([(CONTENT_TYPE, "application/json")], Bytes::from(document.to_string()));
        self.routes.get(DESCRIPTION, Need::Read, move || std::future::ready(answer))
    }

    fn operation<'a>(
        &'a mut self,
        method: &str,
        path: &'a str,
        needs: Need,
        summary: &str,
    ) -> Operation<'a> {
        let words = path.trim_start_matches(PREFIX).split(|char: char| !char.is_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let problem = self.schemas.answers.subschema_for::<Problem>();
        let json = &mut self.paths[path][method];
        *json = json!({
            "operationId": format!("{method}_{}", words.join("_")),
            "summary": summary,
            "tags": words.first().as_slice(),
            // A master without `--credentials` asks for none.
            "security": [{"basic": [needs]}, {}],
            "responses": {"default": {
                "description": "The request failed.",
                "content": {"application/json": {"schema": problem}},
            }},
        });
        Operation { path, json, schemas: &mut self.schemas }
    }
}
