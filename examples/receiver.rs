//! The smallest webhook receiver: it checks each delivery's signature and prints the event.
//!
//! `cargo run --example receiver -- 127.0.0.1:8788 whsec_…`

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use anyhow::Context;
use jobledger_webhooks::{Verifier, header::SERVICES_SIGNATURE};
use serde::Deserialize;

#[derive(Deserialize)]
struct Event {
    seq: u64,
    r#type: String,
    data: serde_json::Value,
    /// Made up for a test, so nothing must be booked for it.
    #[serde(default)]
    synthetic: bool,
}

async fn receive(
    verifier: web::Data<Verifier>,
    request: HttpRequest,
    body: web::Bytes,
) -> HttpResponse {
    let signature = request.headers().get(SERVICES_SIGNATURE).and_then(|it| it.to_str().ok());
    // The signature is over the bytes as they arrived, so check before parsing.
    if let Err(error) = verifier.verify(signature.unwrap_or_default(), &body) {
        return HttpResponse::Unauthorized().body(error.to_string());
    }
    match serde_json::from_slice::<Event>(&body) {
        Ok(event) => {
            let mark = if event.synthetic { " (synthetic)" } else { "" };
            println!("verified: seq {} {}{mark}", event.seq, event.r#type);
            if event.r#type == "log.restored" {
                // A receiver that stores anything must undo what the lost events did.
                println!("any event after seq {} is lost", event.data["intact_through"]);
            }
            HttpResponse::NoContent().finish()
        }
        Err(error) => HttpResponse::BadRequest().body(error.to_string()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (address, secret) =
        arguments.next().zip(arguments.next()).context("usage: receiver ADDRESS SECRET")?;
    let verifier = web::Data::new(Verifier::new([secret.parse()?]));
    let app = move || {
        // An event can hold a whole order, which is up to 1 MiB.
        let limit = web::PayloadConfig::new(2 << 20);
        App::new()
            .app_data(verifier.clone())
            .app_data(limit)
            .default_service(web::post().to(receive))
    };
    Ok(HttpServer::new(app).workers(1).shutdown_timeout(1).bind(address)?.run().await?)
}
