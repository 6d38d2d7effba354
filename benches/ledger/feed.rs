//! One reader catching up on a backlog, by pages and by the stream.
//!
//! The reader counts events without parsing them, so the figure is the server's.

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::BytesMut;
use futures_util::future::LocalBoxFuture;
use memchr::{memmem, memrchr};

use crate::{
    Bench,
    http::member,
    load::{patiently, rate},
    rounds::Rounds,
    server::Server,
};

/// The buyer's feed holds nothing but its orders, and each has this once.
const ORDERED: &[u8] = br#""type":"job.ordered""#;

pub async fn catch_up(bench: &Bench) -> Result<()> {
    let backlog = bench.size.backlog_events;
    let rate_of = async |reading: LocalBoxFuture<'_, Result<u64>>| {
        let (start, events) = (Instant::now(), patiently(reading).await?);
        ensure!(events == backlog, "a reader got {events} events of {backlog}");
        Ok(rate(events, start))
    };
    let rounds = Rounds::of(bench, async |bench| {
        let server = Server::start(bench).await?;
        server.fill().await?;
        let pages = rate_of(Box::pin(read_pages(&server))).await?;
        let stream = rate_of(Box::pin(read_stream(&server, backlog))).await?;
        server.finish().await.and(Ok((pages, stream)))
    });
    let rounds = rounds.await?;
    rounds.report("by the longest pages, events/s", |(pages, _)| *pages);
    rounds.report("by the stream, events/s", |(_, stream)| *stream);
    Ok(())
}

fn count_events(text: &[u8]) -> u64 {
    memmem::find_iter(text, ORDERED).count() as u64
}

async fn read_pages(server: &Server<'_>) -> Result<u64> {
    let mut buyer = server.connect().await?;
    // Another binary may not take the longer ones.
    let limit = if buyer.get("/events?limit=1000").await.is_ok() { 1000 } else { 100 };
    let (mut after, mut events) = (0_i64, 0);
    loop {
        let page = buyer.get(&format!("/events?after={after}&limit={limit}")).await?;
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
