//! One reader catching up on a backlog, by pages and by the stream.
//!
//! The reader counts events without parsing them, so the figure is the server's.

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::BytesMut;
use memchr::{memmem, memrchr};

use crate::{
    Bench,
    http::member,
    load::{patiently, rate},
    report,
    server::Server,
};

const RATIO_MIN: f64 = 20.0;
/// The buyer's feed holds nothing but its orders, and each has this once.
const ORDERED: &[u8] = br#""type":"job.ordered""#;

pub async fn catch_up(bench: &Bench) -> Result<()> {
    let backlog = bench.size.backlog_events;
    let server = Server::start(bench).await?;
    let orders = server.fill().await?;
    report::figure(format!("placing {backlog} orders"), &orders);

    let judge = |label: &str, start: Instant, events: u64| {
        let per_second = rate(events, start);
        ensure!(events == backlog, "{label} gave {events} events of {backlog}");
        report::figure(label, format!("{per_second:.0} events/s"));
        report::at_least("to the order rate", per_second / orders.per_second, RATIO_MIN);
        Ok(())
    };
    let start = Instant::now();
    judge("reading by pages of 100", start, patiently(read_pages(&server)).await?)?;
    let start = Instant::now();
    judge("reading the stream", start, patiently(read_stream(&server, backlog)).await?)?;
    server.finish().await
}

fn count_events(text: &[u8]) -> u64 {
    memmem::find_iter(text, ORDERED).count() as u64
}

async fn read_pages(server: &Server<'_>) -> Result<u64> {
    let mut buyer = server.connect().await?;
    let (mut after, mut events) = (0_i64, 0);
    loop {
        let page = buyer.get(&format!("/events?after={after}&limit=100")).await?;
        events += count_events(&page);
        if member(&page, "has_more")? == "false" {
            return Ok(events);
        }
        after = member(&page, "next_seq")?.parse()?;
    }
}

async fn read_stream(server: &Server<'_>, backlog: u64) -> Result<u64> {
    let mut stream = server.connect().await?.stream("after=0").await?;
    let (mut unread, mut events) = (BytesMut::new(), 0);
    while events < backlog {
        // A chunk may end in the middle of a line.
        unread.unsplit(stream.chunk().await?);
        let whole_lines = memrchr(b'\n', &unread).map_or(0, |end| end + 1);
        events += count_events(&unread.split_to(whole_lines));
    }
    Ok(events)
}
