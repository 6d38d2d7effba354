//! `jobledger serve`.

use std::path::PathBuf;

use clap::Args;
use jobledger_schema::{Mode, brand::Brand};

use super::{
    brands,
    environment::{self, DATABASE_URL, SECRET},
};
use crate::{
    mail::Mailer,
    operations::Node,
    server::{self, Server},
};

#[derive(Args)]
pub struct Serve {
    /// The brand's folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    brand: PathBuf,
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787")]
    listen: String,
    /// Run a hosted sandbox: test mode, with a simulated worker
    #[arg(long)]
    test: bool,
    /// Leave the sandbox's work to real workers
    #[arg(long, requires = "test")]
    no_simulate: bool,
    /// Publish the brand folder even though a later one has superseded it
    #[arg(long)]
    rollback: bool,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let (url, secret) = (environment::required(DATABASE_URL)?, environment::required(SECRET)?);
        let brand = Brand::load(&self.brand)?;
        let guard = environment::webhook_guard(!self.test, &[])?;
        let background = environment::background(self.test && !self.no_simulate)?;
        let listener = server::bind(&self.listen).await?;
        let address = format!("http://{}", listener.local_addr()?);
        let public_url = environment::public_url()?.unwrap_or_else(|| address.clone());
        let mailer = environment::mailer(&public_url)?.unwrap_or(Mailer::Off);

        let mode = if self.test { Mode::Test } else { Mode::Live };
        let name = brand.settings.name.clone();
        let (log, connector) = environment::open_log(&url, &secret).await?;
        brands::publish(&log, brand, mode, self.rollback).await?;
        let node = Node::new(log, mailer, &public_url, guard, background.simulate, None);
        let server = Server { node, connector, listener, local_only: false, background };
        server
            .run(|| {
                println!("{name} is serving in {mode} mode on {address}");
                Ok(())
            })
            .await
    }
}
