//! The route that changes an agent's attributes.

use axum::Json;
use axum::extract::Path;
use proffer_mesos::legacy;

use crate::engine::Stopped;
use crate::http::json_error::{Document, JsonError};
use crate::policies::documents::{AgentAttributes, Label};
use crate::term::Term;

pub(super) async fn label(
    term: Term,
    Path(agent): Path<String>,
    Document(Label { set, remove }): Document<Label>,
) -> Result<Json<AgentAttributes>, JsonError> {
    let removed = remove.into_iter().map(|name| (name, None));
    let changes = removed.chain(set.into_iter().map(|(name, value)| (name, Some(value)))).collect();
    // In a task of its own, so that a client's hanging up cannot leave a stored change unapplied.
    let change = tokio::spawn(async move {
        let _alone = term.changing.lock().await;
        let prepare = term.engine.call(move |master, _| {
            let id = master.find_agent(&agent)?.id.clone();
            master.prepare_labels(&id, changes).map(|prepared| (id.value, prepared))
        });
        let (id, prepared) = prepare.await??;
        term.journal.commit(prepared.changes().to_vec()).await?;
        let apply = term.engine.call(move |master, now| {
            master.apply(prepared, now)?;
            let info = &master.find_agent(&id)?.info;
            let attributes =
                legacy::attributes(&info.attributes).as_object().cloned().unwrap_or_default();
            Ok(Json(AgentAttributes { hostname: info.hostname.clone(), id, attributes }))
        });
        apply.await?
    });
    change.await.map_err(|_| Stopped)?
}
