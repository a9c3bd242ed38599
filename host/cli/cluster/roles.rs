//! `proffer quota` and `weight`.

use proffer_client::segment;
use proffer_server::cluster_documents::{SetQuota, SetWeight};

use super::listing::{self, Search};
use crate::complete;
use crate::policy::remote::Edit;

#[derive(clap::Subcommand)]
pub enum Quota {
    /// Set a role's guarantee, its limit or both. One that is left out stays as it is
    #[command(group = clap::ArgGroup::new("parts").required(true).multiple(true))]
    Set {
        /// At any level, as in eng or eng/web
        #[arg(add = complete::roles())]
        role: String,
        /// What is kept for it, as in cpus:2,mem:4G. '' clears it
        #[arg(long, value_name = "AMOUNTS", group = "parts")]
        guarantee: Vec<String>,
        /// The most that it may have. '' clears it
        #[arg(long, value_name = "AMOUNTS", group = "parts")]
        limit: Vec<String>,
        /// Accept a guarantee that the cluster cannot meet, or a limit below what is in use
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        edit: Edit,
    },
    /// Remove a role's guarantee and its limit
    Remove {
        /// Whose
        #[arg(add = complete::roles())]
        role: String,
        #[command(flatten)]
        edit: Edit,
    },
    /// Show the roles that have a quota
    List(Search),
}

impl Quota {
    pub async fn run(self) -> anyhow::Result<()> {
        let (role, edit, quota) = match self {
            Self::List(search) => {
                return listing::roles(search, |it| {
                    !(it.guarantees.is_empty() && it.limits.is_empty())
                })
                .await;
            }
            Self::Set { role, guarantee, limit, force, edit } => {
                let [guarantees, limits] =
                    [guarantee, limit].map(|it| (!it.is_empty()).then(|| it.join(";")));
                (role, edit, SetQuota { guarantees, limits, force })
            }
            Self::Remove { role, edit } => {
                let none = || Some(String::new());
                (role, edit, SetQuota { guarantees: none(), limits: none(), force: true })
            }
        };
        edit.post(&format!("roles/{}/quota", segment(&role)), &quota).await
    }
}

#[derive(clap::Subcommand)]
pub enum Weight {
    /// Set a role's weight. Twice the weight earns twice the share
    Set {
        /// At any level, as in eng or eng/web
        #[arg(add = complete::roles())]
        role: String,
        /// Above zero. Every role starts with 1
        #[arg(value_parser = weight, allow_negative_numbers = true)]
        weight: f64,
        #[command(flatten)]
        edit: Edit,
    },
    /// Show the roles whose weight is not 1
    List(Search),
}

fn weight(typed: &str) -> Result<f64, &'static str> {
    typed
        .parse()
        .ok()
        .filter(|it: &f64| it.is_finite() && *it > 0.0)
        .ok_or("write a number above zero, such as 2.5")
}

impl Weight {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List(search) => listing::roles(search, |it| it.weight != 1.0).await,
            Self::Set { role, weight, edit } => {
                edit.post(&format!("roles/{}/weight", segment(&role)), &SetWeight { weight }).await
            }
        }
    }
}
