//! One watch's unsettled deliveries, and every decision about them: what to read, send and record.
//! It does no I/O, and is handed time and chance.
//!
//! The window is bounded, so a receiver that is down costs the same whatever its backlog. The price
//! is that a window full of failing deliveries holds up the events behind it.

mod lanes;
mod pace;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    time::SystemTime,
};

use self::{lanes::Lanes, pace::Pace};
use super::{
    Answer, Attempt, BARRIER, Disable, Event, Exchange, Message, Outcome, Page, Progress, Replay,
    Report, Schedule, Seq, Unsettled,
};

/// The most deliveries that a watch has unsettled behind its cursor.
const UNSETTLED_MAX: usize = 1000;
/// A page is this many events for each request that may be in flight.
const PAGE_EVENTS_PER_REQUEST: usize = 8;
/// A larger body is not held while it waits, but read again once the node has room for it.
pub const SMALL_BODY_BYTES_MAX: usize = 16 << 10;
/// No page is read while this much waits to be sent.
const READ_AHEAD_BYTES_MAX: usize = 2 << 20;
/// Sending stops while this many attempts wait to be reported. It bounds what a crash repeats.
const UNREPORTED_MAX: usize = 1000;

/// The page that the window has room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Read {
    Follow { after: Seq, limit: usize },
    Replay { replay: Replay, limit: usize },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    /// With no `message`, it has to be read again.
    Send { seq: Seq, replay: bool, message: Option<Message> },
    /// Nothing before this time, or before something else happens.
    Wait(Option<SystemTime>),
}

#[derive(Debug)]
pub struct Window {
    schedule: Schedule,
    /// How far the log has been read.
    cursor: Seq,
    /// The cursor as reports give it: it stops at the last event that was tried, since all that was
    /// only read ahead can be read again.
    tried_through: Seq,
    replays: VecDeque<Replay>,
    unsettled: BTreeMap<Seq, Unsettled>,
    /// Kept only for deliveries that are about to be sent, so a long wait holds no bodies.
    messages: BTreeMap<Seq, Message>,
    lanes: Lanes,
    pace: Pace,
    in_flight: usize,
    last_success: Option<SystemTime>,
    disable: Option<Disable>,
    reports: u32,
    unreported: Unreported,
}

#[derive(Debug, Default)]
struct Unreported {
    queued: BTreeSet<Seq>,
    attempts: Vec<Attempt>,
    replay: Option<Replay>,
}

impl Window {
    pub fn new(progress: Progress, schedule: Schedule) -> Self {
        let Progress { cursor, unsettled, replays, last_success } = progress;
        let mut lanes = Lanes::default();
        unsettled.iter().for_each(|delivery| lanes.put(delivery.lane, delivery.seq, delivery.due));
        let strikes = unsettled.iter().filter(|delivery| delivery.failing_since > last_success);
        Self {
            pace: Pace::new(strikes.count()),
            unsettled: unsettled.into_iter().map(|delivery| (delivery.seq, delivery)).collect(),
            replays: replays.into(),
            messages: BTreeMap::new(),
            tried_through: cursor,
            in_flight: 0,
            disable: None,
            reports: 0,
            unreported: Unreported::default(),
            schedule,
            cursor,
            lanes,
            last_success,
        }
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Replays come first, so that a job's old events do not land among its new ones.
    pub fn wanted(&self) -> Option<Read> {
        let page = self.pace.parallel() * PAGE_EVENTS_PER_REQUEST;
        let limit = page.min(UNSETTLED_MAX.saturating_sub(self.unsettled.len()));
        let bytes = || self.messages.values().map(|message| message.body.len()).sum::<usize>();
        let stocked = self.messages.len().max(self.lanes.fresh().len()) >= page;
        let is_barred = self.lanes.members(BARRIER).next().is_some();
        if limit == 0 || stocked || is_barred || bytes() >= READ_AHEAD_BYTES_MAX {
            return None;
        }
        Some(match self.replays.front() {
            // What lies past the cursor is about to be sent anyway.
            Some(&replay) => {
                let through = replay.through.min(self.cursor).max(replay.after);
                Read::Replay { replay: Replay { through, ..replay }, limit }
            }
            None => Read::Follow { after: self.cursor, limit },
        })
    }

    /// Takes in the `page` that `read` found.
    pub fn admit(&mut self, read: Read, mut page: Page) {
        if let Some(place) = page.events.iter().position(|event| event.lane == BARRIER) {
            page.through = page.events[place].seq;
            page.events.truncate(place + 1);
        }
        match read {
            Read::Follow { .. } => self.cursor = self.cursor.max(page.through),
            Read::Replay { replay: asked, .. } => {
                let mut replay = self.replays.pop_front().expect("only the first replay is read");
                if page.through < asked.through {
                    replay.after = page.through;
                    self.replays.push_front(replay);
                } else {
                    replay.after = replay.through;
                }
                self.unreported.replay = Some(replay);
            }
        }
        for event in page.events {
            self.queue(event, matches!(read, Read::Replay { .. }));
        }
    }

    fn queue(&mut self, Event { seq, lane, message }: Event, replay: bool) {
        // One that is still unsettled is not sent twice: it only stops waiting for its retry.
        self.lanes.put(lane, seq, None);
        if self.unsettled.contains_key(&seq) {
            return;
        }
        self.unsettled.insert(seq, Unsettled { seq, lane, replay, ..Unsettled::default() });
        self.unreported.queued.insert(seq);
        let head = self.lanes.members(lane).next().map(|head| &self.unsettled[&head]);
        let is_small = message.body.len() <= SMALL_BODY_BYTES_MAX;
        if is_small && !self.pace.is_down() && head.is_some_and(|head| head.failures == 0) {
            self.messages.insert(seq, message);
        }
    }

    /// Starts the next attempt, if one may start.
    pub fn next(&mut self, now: SystemTime) -> Next {
        let backed_up = self.unreported.attempts.len() >= UNREPORTED_MAX;
        if self.disable.is_some() || backed_up || self.in_flight >= self.pace.parallel() {
            return Next::Wait(None);
        }
        let retry = self.lanes.next_retry();
        let fresh = match self.pace.next_probe() {
            // The newest is the least likely to share a defect with those that failed.
            Some(at) => self.lanes.fresh().last().map(|&seq| (at, seq)),
            None => self.lanes.fresh().first().map(|&seq| (now, seq)),
        };
        let Some((at, seq)) = retry.into_iter().chain(fresh).min() else { return Next::Wait(None) };
        if at > now {
            return Next::Wait(Some(at));
        }
        if self.pace.is_down() && fresh == Some((at, seq)) {
            self.pace.probed(now);
        }
        let delivery = &self.unsettled[&seq];
        self.lanes.start(delivery.lane);
        self.in_flight += 1;
        Next::Send { seq, replay: delivery.replay, message: self.messages.remove(&seq) }
    }

    /// Takes back an attempt that was never made, as its session ends. The next one will make it.
    pub fn withdraw(&mut self) {
        self.in_flight -= 1;
    }

    /// Ends the attempt at `seq`. `chance`, between 0 and 1, spreads retries out.
    pub fn finish(&mut self, seq: Seq, exchange: Exchange, chance: f64) {
        let mut delivery = self.unsettled.remove(&seq).expect("what is in flight is unsettled");
        let (lane, replay) = (delivery.lane, delivery.replay);
        let outcome = if exchange.answer.is_success() {
            self.succeed(&exchange)
        } else {
            self.fail(&mut delivery, &exchange, chance)
        };
        if let Outcome::RetryAt(at) = outcome {
            self.unsettled.insert(seq, delivery);
            self.lanes.finish(lane, seq, Some(at));
            self.lanes.members(lane).for_each(|waiting| _ = self.messages.remove(&waiting));
        } else {
            self.lanes.finish(lane, seq, None);
        }
        if self.pace.is_down() {
            self.messages.clear();
        }
        self.in_flight -= 1;
        self.tried_through = self.tried_through.max(seq);
        self.unreported.queued.remove(&seq);
        self.unreported.attempts.push(Attempt { seq, replay, exchange, outcome });
    }

    fn succeed(&mut self, exchange: &Exchange) -> Outcome {
        self.last_success = self.last_success.max(Some(exchange.started + exchange.duration));
        self.disable.take_if(|why| *why == Disable::Failing);
        self.pace.succeeded();
        Outcome::Delivered
    }

    fn fail(&mut self, delivery: &mut Unsettled, exchange: &Exchange, chance: f64) -> Outcome {
        let ended = exchange.started + exchange.duration;
        let not_before = ended + exchange.retry_after.unwrap_or_default();
        delivery.failures += 1;
        delivery.failing_since.get_or_insert(exchange.started);
        self.pace.failed(delivery.failures == 1, not_before);
        if exchange.answer == Answer::Status(410) {
            self.disable = Some(Disable::Gone);
        } else if let Some(delay) = self.schedule.delay(delivery.failures, chance) {
            return Outcome::RetryAt(not_before.max(ended + delay));
        } else if self.last_success > delivery.failing_since && delivery.lane != BARRIER {
            return Outcome::Failed;
        } else {
            self.disable.get_or_insert(Disable::Failing);
        }
        Outcome::RetryAt(not_before)
    }

    /// Whether the watch must be disabled. A request in flight could still prove otherwise.
    pub fn gave_up(&self) -> bool {
        self.disable.is_some() && self.in_flight == 0
    }

    /// Reading alone is not news, so a watch that sends nothing logs nothing.
    pub fn has_news(&self) -> bool {
        !self.unreported.attempts.is_empty() || self.unreported.replay.is_some()
    }

    /// Whether the next report is large enough not to wait for more.
    pub fn has_full_report(&self) -> bool {
        self.unreported.attempts.len() >= UNREPORTED_MAX / 2
    }

    pub fn report(&mut self) -> Report {
        let Unreported { mut queued, attempts, replay } = mem::take(&mut self.unreported);
        self.unreported.queued = queued.split_off(&(self.tried_through + 1));
        self.reports += 1;
        Report {
            number: self.reports,
            cursor: self.tried_through,
            queued: queued.into_iter().map(|seq| (seq, self.unsettled[&seq].replay)).collect(),
            disable: self.disable.filter(|_| self.gave_up()),
            replay,
            attempts,
        }
    }
}
