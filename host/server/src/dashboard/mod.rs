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
    "text/css; charset=utf-8":
        "chart.css" "controls.css" "layout.css" "tables.css" "widgets.css";
    "text/javascript; charset=utf-8":
        "address.js" "api.js" "app.js" "chart.js" "download.js" "format.js" "history.js"
        "storage.js" "stretches.js" "view.js"
        "changes/activation.js" "changes/agents.js" "changes/apply.js" "changes/conflict.js"
        "changes/data.js" "changes/dialog.js" "changes/experiment.js" "changes/fields.js"
        "changes/guard.js" "changes/link.js" "changes/modules.js" "changes/picker.js"
        "changes/reservations.js" "changes/roles.js" "changes/sender.js" "changes/settings.js"
        "changes/shadow.js" "changes/work.js"
        "frame/banners.js" "frame/destinations.js" "frame/scroll.js" "frame/sidebar.js"
        "pages/active.js" "pages/administration.js" "pages/agent.js" "pages/agents.js"
        "pages/columns.js" "pages/data.js" "pages/experiment.js" "pages/explanation.js"
        "pages/files.js" "pages/findings.js" "pages/framework.js" "pages/frameworks.js"
        "pages/history.js" "pages/listing-controls.js" "pages/listing.js" "pages/modules.js"
        "pages/offers.js" "pages/output.js" "pages/overview.js" "pages/policies.js"
        "pages/preemption.js" "pages/remarks.js" "pages/reservations.js" "pages/roles.js"
        "pages/shadow.js" "pages/task.js" "pages/tasks.js"
        "widgets/buttons.js" "widgets/layout.js" "widgets/meters.js" "widgets/notice.js"
        "widgets/policy.js" "widgets/table.js" "widgets/text.js";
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
