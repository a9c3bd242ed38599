//! The dashboard's files. It reads and changes the cluster only through `/proffer/v1`.

use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{IntoResponse, Response};
use proffer_access::{Need, Routes};

use crate::http::app::{self, App, Leadership};

/// Nothing runs or loads but our own files, and no script can turn a string into markup.
const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($media_type:literal: $($name:literal)*;)*) => {
        &[$($((concat!("/dashboard/", $name), $media_type, include_str!(concat!("assets/", $name))),)*)*]
    };
}

/// Each file's path, media type and text.
const ASSETS: &[(&str, &str, &str)] = assets! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "chart.css" "layout.css" "tables.css" "widgets.css";
    "text/javascript; charset=utf-8":
        "address.js" "api.js" "app.js" "chart.js" "format.js" "view.js" "widgets.js"
        "changes/actions.js" "changes/dialog.js" "changes/fields.js" "changes/picker.js"
        "pages/active.js" "pages/data.js" "pages/framework.js" "pages/history.js" "pages/listing.js"
        "pages/overview.js" "pages/policies.js" "pages/tables.js" "pages/trials.js";
};

pub(crate) fn routes() -> Routes<App> {
    let page = Routes::new().get("/", Need::Read, page);
    ASSETS.iter().fold(page, |routes, &(path, media_type, text)| {
        routes.get(path, Need::Read, move || async move { file(media_type, text) })
    })
}

/// During an election the page is served all the same, and says that it is waiting.
async fn page(State(app): State<App>) -> Response {
    match app.leadership().await {
        Leadership::Following(leader) => app::redirect(&leader.info, "/"),
        _ => file("text/html; charset=utf-8", include_str!("assets/index.html")),
    }
}

fn file(media_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, SECURITY_POLICY),
        (REFERRER_POLICY, "same-origin"),
        // An upgrade changes the files and not their names.
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
