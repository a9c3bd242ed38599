//! `proffer filters`: the refusals that frameworks have asked the master to remember.

use proffer_client::segment;
use proffer_server::documents::{Cleared, Filter, Filters};

use crate::complete;
use crate::output::{self, span};
use crate::policy::remote::{Edit, Query};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show decline filters, and when each ends
    List {
        /// A framework's id or name [default: all]
        #[arg(add = complete::frameworks())]
        framework: Option<String>,
        /// How many filters to show
        #[arg(long, default_value_t = 1000, value_name = "N")]
        limit: usize,
        #[command(flatten)]
        query: Query,
    },
    /// Remove a framework's decline filters, so that it is offered those agents again
    Clear {
        /// The framework's id or name
        #[arg(add = complete::frameworks())]
        framework: String,
        #[command(flatten)]
        edit: Edit,
    },
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::List { framework, limit, query } => {
            let only =
                framework.map(|it| format!("&framework={}", segment(&it))).unwrap_or_default();
            let path = format!("/proffer/v1/filters?limit={limit}{only}");
            query.show(&query.connect.client()?.get(&path).await?, print)
        }
        Command::Clear { framework, edit } => {
            let path = format!("/proffer/v1/filters?framework={}", segment(&framework));
            edit.query.show(&edit.client()?.delete(&path).await?, |&Cleared { cleared }| {
                output::line(format!(
                    "Cleared {cleared} filter{}.",
                    if cleared == 1 { "" } else { "s" }
                ));
            })
        }
    }
}

fn print(Filters { now, count, filters }: &Filters) {
    if *count == 0 {
        return output::line("There are no decline filters.");
    }
    let row = |filter: &Filter| {
        let Filter { framework, role, agent, refused, until, .. } = filter.clone();
        [framework, role, agent, span(until - now), output::moment(until), refused]
    };
    output::table(
        &["FRAMEWORK", "ROLE", "AGENT", "ENDS IN", "ENDS AT", "REFUSED"],
        filters.iter().map(row),
    );
    if *count > filters.len() {
        output::line(format!("and {} more, which --limit shows", count - filters.len()));
    }
}
