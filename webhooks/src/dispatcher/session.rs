//! One watch under one lease: does the reading, sending and recording that its window asks for.
//!
//! All three overlap, but inside one task, so that dropping the task stops every request at once.
//! An idle session holds no timer and no connection.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Destination, Exchange, Feed, Lease, Message, Page, Pool, Recorded, Schedule, Sender, Seq,
    Share, Sizes, Store, StoreError, Taken, Watch,
    rate::{Place, Rate},
    window::{Next, Read, SMALL_BODY_BYTES_MAX, Window},
};

/// How long an outcome waits for others to share its report.
const REPORT_LINGER: Duration = Duration::from_millis(100);
const STORE_RETRY_GAP: Duration = Duration::from_millis(500);
/// Requests in flight, and so connections, beyond the one that each watch can always have.
const EXTRA_REQUESTS: Sizes = Sizes { seller: 256, all_buyers: 512, each_buyer: 64 };
/// What requests in flight may hold in large bodies, however many watches there are.
const LARGE_BODY_BYTES: Sizes =
    Sizes { seller: 32 << 20, all_buyers: 96 << 20, each_buyer: 8 << 20 };

/// What a node's sessions have in common.
pub struct Shared {
    sender: Sender,
    schedule: Schedule,
    extra_requests: Pool,
    large_bodies: Pool,
    pub leased_until: watch::Sender<Instant>,
}

impl Shared {
    pub fn new(sender: Sender, schedule: Schedule) -> Self {
        Self {
            sender,
            schedule,
            extra_requests: Pool::new(EXTRA_REQUESTS),
            large_bodies: Pool::new(LARGE_BODY_BYTES),
            leased_until: watch::Sender::new(Instant::now()),
        }
    }
}

/// What a session is told to do, in rising order of haste.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Run,
    /// Start nothing more, and record what is in flight when it ends.
    Finish,
    /// Record what has ended, and leave the rest to be sent again.
    Abandon,
}

pub async fn run<S: Store>(
    store: Arc<S>,
    shared: Arc<Shared>,
    lease: Lease<S::WatchId>,
    orders: watch::Receiver<Order>,
) {
    let Some(Watch { owner, destination, rate, until, progress, feed }) =
        insist(|| store.open(lease)).await
    else {
        return;
    };
    let window = Window::new(progress, shared.schedule.clone());
    let extra_requests = shared.extra_requests.share_of(owner).half();
    let large_bodies = shared.large_bodies.share_of(owner).half();
    let io = Io {
        shared: &shared,
        extra_requests,
        large_bodies,
        orders: orders.clone(),
        destination,
        rate: rate.map(Rate::new),
        until,
        feed,
    };
    let steps = FuturesUnordered::new();
    let (reading, recording, report_at) = (false, false, None);
    Session { io: &io, window, steps, order: Order::Run, reading, recording, report_at }
        .run(orders)
        .await;
}

/// Asks until the store answers.
async fn insist<T, F: Future<Output = Result<T, StoreError>>>(ask: impl Fn() -> F) -> T {
    loop {
        match ask().await {
            Ok(answer) => return answer,
            // The lease keeper warns of an outage once, rather than once for each watch.
            Err(error) => tracing::debug!(%error, "a watch is waiting for its store"),
        }
        sleep(STORE_RETRY_GAP).await;
    }
}

enum Done {
    Read(Read, Option<Page>),
    Sent(Seq, Exchange),
    /// The session was told to end while a request waited for room or for its turn.
    Withdrawn,
    Recorded(Recorded),
}

struct Io<'a, F> {
    shared: &'a Shared,
    extra_requests: Share,
    large_bodies: Share,
    orders: watch::Receiver<Order>,
    destination: Destination,
    rate: Option<Rate>,
    until: Option<SystemTime>,
    feed: F,
}

impl<F: Feed> Io<'_, F> {
    async fn read(&self, read: Read) -> Done {
        let page = match read {
            Read::Follow { after, limit } => insist(|| self.feed.follow(after, limit)).await,
            Read::Replay { replay, limit } => {
                Some(insist(|| self.feed.replay(replay, limit)).await)
            }
        };
        Done::Read(read, page)
    }

    /// A large body takes from the watch's room for them, and is not held while it waits for some.
    async fn read_message(&self, seq: Seq) -> Option<(Message, Option<Taken>)> {
        let read = || insist(|| self.feed.message(seq));
        let message = read().await;
        let bytes = message.body.len();
        if bytes <= SMALL_BODY_BYTES_MAX {
            return Some((message, None));
        }
        if let Some(room) = self.large_bodies.try_take(bytes) {
            return Some((message, Some(room)));
        }
        drop(message);
        let room = self.unless_ending(self.large_bodies.take(bytes)).await?;
        Some((read().await, Some(room)))
    }

    /// `None` if the session is told to end first: a pause must not wait for the whole queue.
    async fn unless_ending<T>(&self, waiting: impl Future<Output = T>) -> Option<T> {
        let mut orders = self.orders.clone();
        tokio::select! {
            biased;
            _ = orders.wait_for(|order| *order != Order::Run) => None,
            done = waiting => Some(done),
        }
    }

    async fn send(
        &self,
        seq: Seq,
        replay: bool,
        message: Option<Message>,
        (place, _request): (Option<Place<'_>>, Option<Taken>),
    ) -> Done {
        let read = match message {
            Some(message) => Some((message, None)),
            None => self.read_message(seq).boxed().await,
        };
        let Some((message, _room)) = read else { return Done::Withdrawn };
        // A node that was frozen or cut off may have been replaced: it sends nothing until it knows.
        let leased = async {
            self.shared
                .leased_until
                .subscribe()
                .wait_for(|until| Instant::now() < *until)
                .await
                .ok();
        };
        match place {
            None => leased.await,
            Some(place) => {
                if self.unless_ending(place.turn(leased)).await.is_none() {
                    return Done::Withdrawn;
                }
            }
        }
        let sending =
            self.shared.sender.send(&self.destination, (message, replay), self.feed.now());
        Done::Sent(seq, sending.await)
    }
}

struct Session<'a, F> {
    io: &'a Io<'a, F>,
    window: Window,
    steps: FuturesUnordered<BoxFuture<'a, Done>>,
    order: Order,
    reading: bool,
    recording: bool,
    report_at: Option<Instant>,
}

impl<F: Feed> Session<'_, F> {
    async fn run(mut self, mut orders: watch::Receiver<Order>) {
        let mut alarm = pin!(sleep(Duration::ZERO));
        loop {
            let send_at = (self.order == Order::Run).then(|| self.start_reading_and_sending());
            let wake_at = send_at.flatten().into_iter().chain(self.start_recording()).min();
            if self.is_ending() && !self.recording {
                return;
            }
            if let Some(at) = wake_at.filter(|&at| at != alarm.deadline() || alarm.is_elapsed()) {
                alarm.set(sleep_until(at));
            }
            tokio::select! {
                biased;
                Ok(()) = orders.changed() => self.order = self.order.max(*orders.borrow()),
                Some(done) = self.steps.next() => match done {
                    Done::Read(read, Some(page)) => {
                        self.reading = false;
                        self.window.admit(read, page);
                    }
                    Done::Read(_, None) => self.order = self.order.max(Order::Finish),
                    Done::Sent(seq, exchange) => self.window.finish(seq, exchange, rand::random()),
                    Done::Withdrawn => self.window.withdraw(),
                    Done::Recorded(Recorded::Yes) => self.recording = false,
                    Done::Recorded(Recorded::Stale) => return,
                },
                Some(()) = OptionFuture::from(wake_at.map(|_| alarm.as_mut())) => {}
                else => return,
            }
        }
    }

    /// Whether all that is left to do is record.
    fn is_ending(&self) -> bool {
        match self.order {
            Order::Run => self.window.gave_up(),
            Order::Finish => self.window.in_flight() == 0,
            Order::Abandon => true,
        }
    }

    /// Returns when to look again.
    fn start_reading_and_sending(&mut self) -> Option<Instant> {
        let now = self.io.feed.now();
        if self.io.until.is_some_and(|until| until <= now) {
            self.order = Order::Finish;
            return None;
        }
        let send_at = loop {
            let place = match self.io.rate.as_ref().map(Rate::queue).transpose() {
                Ok(place) => place,
                Err(wait) => break Some(now + wait),
            };
            let permit = match self.window.in_flight() {
                0 => None,
                _ => match self.io.extra_requests.try_take(1) {
                    None => break None,
                    taken => taken,
                },
            };
            match self.window.next(now) {
                Next::Send { seq, replay, message } => {
                    self.steps.push(self.io.send(seq, replay, message, (place, permit)).boxed());
                }
                Next::Wait(until) => break until,
            }
        };
        if !self.reading
            && let Some(read) = self.window.wanted()
        {
            self.reading = true;
            self.steps.push(self.io.read(read).boxed());
        }
        let wake_at = send_at.into_iter().chain(self.io.until).min();
        wake_at.map(|at| Instant::now() + at.duration_since(now).unwrap_or_default())
    }

    /// Returns when a report that lingers will be due.
    fn start_recording(&mut self) -> Option<Instant> {
        if self.recording || !self.window.has_news() {
            return None;
        }
        let now = Instant::now();
        let due = *self.report_at.get_or_insert(now + REPORT_LINGER);
        if now < due && !self.window.has_full_report() && !self.is_ending() {
            return Some(due);
        }
        (self.recording, self.report_at) = (true, None);
        let (feed, report) = (&self.io.feed, self.window.report());
        self.steps
            .push(async move { Done::Recorded(insist(|| feed.record(&report)).await) }.boxed());
        None
    }
}
