//! `proffer policy list` and `remove`.

use proffer_client::segment;
use proffer_server::documents::Module;

use super::remote::{Edit, Query};
use crate::{output, stock};

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// The name or digest of a stored module
    policy: String,
    #[command(flatten)]
    edit: Edit,
}

pub async fn list(query: Query) -> anyhow::Result<()> {
    let modules: Vec<Module> = match query.connect.client()?.get("/proffer/v1/modules").await {
        Err(error) if error.is_transient() => {
            eprintln!("These are the stock policies alone: {}", output::text(&error.to_string()));
            let stock = stock::MODULES.iter().map(|(_, wasm)| Module::read(wasm));
            stock
                .map(|module| module.map(|it| Module { stock: true, ..it }))
                .collect::<Result<_, _>>()?
        }
        listed => listed?,
    };
    query.show(&modules, |modules| {
        let row = |module: &Module| {
            let stored = module.stored.map(output::moment).filter(|_| !module.stock);
            [
                module.manifest.name.clone(),
                module.manifest.version.clone(),
                output::digest(&module.digest),
                stored.unwrap_or_else(|| "stock".into()),
                module.manifest.description.clone(),
            ]
        };
        output::table(
            &["NAME", "VERSION", "DIGEST", "STORED", "DESCRIPTION"],
            modules.iter().map(row),
        );
    })
}

pub async fn remove(args: RemoveArgs) -> anyhow::Result<()> {
    let path = format!("/proffer/v1/modules/{}", segment(&args.policy));
    let module: Module = args.edit.client()?.delete(&path).await?;
    args.edit.query.show(&module, |module| {
        output::line(format!(
            "Removed {} ({}).",
            module.manifest.name,
            output::digest(&module.digest)
        ));
    })
}
