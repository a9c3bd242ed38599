//! `proffer label`: an agent's attributes, changed while it runs.

use anyhow::bail;
use proffer_client::segment;
use proffer_server::cluster_documents::{AgentAttributes, Label};

use crate::policy::remote::Edit;
use crate::{complete, output};

#[derive(clap::Args)]
pub struct Args {
    /// An agent's id or host name
    #[arg(add = complete::agents())]
    agent: String,
    /// An attribute to set, or KEY- to remove one
    #[arg(required = true, value_name = "KEY=VALUE")]
    changes: Vec<String>,
    #[command(flatten)]
    edit: Edit,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut label = Label::default();
    for typed in &args.changes {
        match (typed.split_once('='), typed.strip_suffix('-')) {
            (Some((name, value)), _) => _ = label.set.insert(name.into(), value.into()),
            (None, Some(name)) => label.remove.push(name.into()),
            (None, None) => bail!("write {typed:?} as KEY=VALUE, or as KEY- to remove it"),
        }
    }
    let path = format!("/proffer/v1/cluster/agents/{}/attributes", segment(&args.agent));
    let agent: AgentAttributes = args.edit.client()?.post(&path, &label).await?;
    args.edit.query.show(&agent, |AgentAttributes { id, hostname, attributes }| {
        let pairs = attributes.iter().map(|(name, value)| match value.as_str() {
            Some(text) => format!("{name}={text}"),
            None => format!("{name}={}", value.as_f64().unwrap_or_default()),
        });
        let all = Some(Vec::from_iter(pairs).join(", ")).filter(|all| !all.is_empty());
        output::line(format!("{hostname} ({id}) has {}.", all.unwrap_or("no attributes".into())));
    })
}
