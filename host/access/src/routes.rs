//! A router in which no route can be added without saying who may use it.

use std::future::{Ready, ready};

use axum::extract::Request;
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{self, MethodRouter};
use axum::{Json, Router};
use futures_util::future::Either;
use schemars::JsonSchema;

use crate::caller::{Caller, Denied, Right};

/// Where a server lists its routes, as JSON.
pub const ROUTE_LIST: &str = "/proffer/v1/routes";

/// The [`Right`] that a route asks for, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Need {
    Nothing,
    Read,
    Framework,
    Agent,
    Operate,
    /// Either of the two. The handler then asks whose framework it is.
    #[serde(rename = "read-or-framework")]
    ReadOrFramework,
}

impl Need {
    fn check(self, caller: &Caller) -> Result<(), Denied> {
        match self {
            Need::Nothing => Ok(()),
            Need::Read => caller.require(Right::Read),
            Need::Framework => caller.require(Right::Framework),
            Need::Agent => caller.require(Right::Agent),
            Need::Operate => caller.require(Right::Operate),
            Need::ReadOrFramework => {
                caller.require(Right::Framework).or_else(|_| caller.require(Right::Read))
            }
        }
    }
}

/// One entry of the list at [`ROUTE_LIST`].
#[derive(Clone, Debug, serde::Serialize, JsonSchema)]
pub struct Route {
    /// An HTTP method, or `ANY`.
    pub method: &'static str,
    /// In axum's syntax, such as `/slaves/{id}`.
    pub path: String,
    /// What a caller must have.
    pub needs: Need,
}

/// A handler behind its check. A layer would do the same, but allocates for every request.
#[derive(Clone)]
struct Guarded<H> {
    needs: Need,
    handler: H,
}

impl<H: Handler<T, S>, T, S> Handler<T, S> for Guarded<H> {
    type Future = Either<H::Future, Ready<Response>>;

    fn call(self, request: Request, state: S) -> Self::Future {
        let caller = request.extensions().get::<Caller>().ok_or(Denied::NoGate);
        match caller.and_then(|caller| self.needs.check(caller)) {
            Ok(()) => Either::Left(self.handler.call(request, state)),
            Err(denied) => Either::Right(ready(denied.into_response())),
        }
    }
}

/// Guarded routes whose handlers take the state `S`.
pub struct Routes<S = ()> {
    router: Router<S>,
    list: Vec<Route>,
}

impl<S: Clone + Send + Sync + 'static> Default for Routes<S> {
    fn default() -> Self {
        Routes { router: Router::new(), list: Vec::new() }
    }
}

macro_rules! methods {
    ($($name:ident $method:literal)*) => {$(
        #[doc = concat!("Adds a route for `", $method, "` requests.")]
        pub fn $name<T: 'static>(self, path: &str, needs: Need, handler: impl Handler<T, S>) -> Self {
            let guarded = routing::$name(Guarded { needs, handler });
            self.add(Route { method: $method, path: path.into(), needs }, guarded)
        }
    )*};
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    /// No routes.
    pub fn new() -> Self {
        Self::default()
    }

    methods!(get "GET" post "POST" put "PUT" delete "DELETE" any "ANY");

    fn add(mut self, route: Route, handler: MethodRouter<S>) -> Self {
        self.router = self.router.route(&route.path, handler);
        self.list.push(route);
        self
    }

    /// Adds all of `other`.
    pub fn merge(mut self, other: Routes<S>) -> Self {
        self.list.extend(other.list);
        Routes { router: self.router.merge(other.router), list: self.list }
    }

    /// Gives the handlers their state.
    pub fn with_state<S2>(self, state: S) -> Routes<S2> {
        Routes { router: self.router.with_state(state), list: self.list }
    }

    /// Applies layers to the routes so far.
    pub fn map(self, layer: impl FnOnce(Router<S>) -> Router<S>) -> Self {
        Routes { router: layer(self.router), list: self.list }
    }

    /// The routes so far.
    pub fn list(&self) -> &[Route] {
        &self.list
    }

    /// The finished router, which also answers at [`ROUTE_LIST`].
    pub fn into_router(self) -> Router<S> {
        let mut list = self.list.clone();
        list.push(Route { method: "GET", path: ROUTE_LIST.into(), needs: Need::Read });
        let routes = self.get(ROUTE_LIST, Need::Read, move || ready(Json(list)));
        routes.router.method_not_allowed_fallback(wrong_method)
    }
}

async fn wrong_method(method: Method) -> impl IntoResponse {
    let error = format!("this route does not take {method}: the Allow header says what it takes");
    (StatusCode::METHOD_NOT_ALLOWED, Json(serde_json::json!({ "error": error })))
}
