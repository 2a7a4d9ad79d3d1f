//! One subscriber's walk through a log, a page at a time, until it reaches the head.

use std::ops::Bound;

use super::{Log, log::Channel};
use crate::{
    glob,
    protocol::{Cursor, Message},
    target::{Kind, Target},
};

/// The most entries that one page looks at, which bounds how long it holds the log.
const PAGE: usize = 512;

/// A pattern that could match more channels than this walks the whole log instead of merging them.
const FEW_CHANNELS: usize = 64;

/// A message frame, less its names and payload.
const ENVELOPE: usize = 96;

pub struct Replay {
    target: Target,
    last: usize,
    /// Everything up to here has been passed.
    position: u64,
    /// Up to here only each channel's `last` messages are due. After it, all of them.
    all_after: u64,
}

/// What a page has for the subscriber.
pub enum Step<'a> {
    /// One of a channel's `last` messages.
    Recent(Message<'a>),
    /// A message that it would have received, had it been live.
    Missed(Message<'a>),
    /// The same, but its channel has a newer one further on.
    Superseded(Message<'a>),
    /// Messages were dropped before it could read them.
    Gap,
}

impl Replay {
    /// Also returns whether `since` was asked for and cannot be honoured.
    pub fn begin(log: &Log, target: &Target, since: Option<Cursor>, last: usize) -> (Self, bool) {
        let mut replay = Self {
            target: target.clone(),
            last,
            position: 0,
            all_after: 0,
        };
        let resumable = since.filter(|&since| {
            since == log.cursor_at(since.position)
                && since.position <= log.head
                && !log.has_hole_after(since.position, target)
        });
        match resumable {
            Some(since) => (replay.position, replay.all_after) = (since.position, since.position),
            None => replay.start_afresh(log),
        }
        (replay, since != resumable)
    }

    fn start_afresh(&mut self, log: &Log) {
        self.all_after = log.head;
        self.position = match self.target.kind {
            _ if self.last == 0 => log.head,
            Kind::Pattern => log.floor,
            _ => (log.newest(&self.target.name, self.last).next())
                .and_then(|first| first.cursor)
                .map_or(log.head, |first| first.position - 1),
        };
    }

    pub fn cursor(&self, log: &Log) -> Cursor {
        log.cursor_at(self.position)
    }

    pub fn is_done(&self, log: &Log) -> bool {
        self.position == log.head
    }

    /// Passes on one message, and more while they fit in `room` bytes.
    pub fn page<'a>(&mut self, log: &'a Log, room: usize, mut pass: impl FnMut(Step<'a>)) {
        if self.position < log.cleared {
            // The subscriber hears of that loss with everybody else.
            (self.position, self.all_after) = (log.cleared, log.cleared);
        }
        if log.has_hole_after(self.position.max(self.all_after), &self.target) {
            pass(Step::Gap);
            // Onward, since starting again might never end. Whatever changed has an entry ahead.
            self.all_after = log.head;
            if self.last == 0 {
                self.position = log.head;
            }
        }
        let candidates = self.candidates(log);
        let mut passed = 0;
        for &position in &candidates {
            if let Some(message) = log
                .message_at(position)
                .filter(|message| self.is_due(log, message, position))
            {
                let size =
                    message.body.size() + message.channel.len() + self.target.name.len() + ENVELOPE;
                if passed > 0 && passed + size > room {
                    return;
                }
                passed += size;
                pass(self.classify(log, message, position));
            }
            self.position = position;
        }
        if candidates.len() < PAGE {
            self.position = log.head;
        }
    }

    /// The next positions that may hold a message for the target, in order.
    fn candidates(&self, log: &Log) -> Vec<u64> {
        let Some(channels) = self.few_channels(log) else {
            let later = log.entries.range(self.position + 1..);
            return later.map(|(position, _)| *position).take(PAGE).collect();
        };
        let mut positions: Vec<_> = (channels.into_iter())
            .flat_map(|channel| {
                channel
                    .positions
                    .range(channel.count_through(self.position)..)
                    .take(PAGE)
            })
            .copied()
            .collect();
        positions.sort_unstable();
        positions.truncate(PAGE);
        positions
    }

    fn few_channels<'a>(&self, log: &'a Log) -> Option<Vec<&'a Channel>> {
        if self.target.kind == Kind::Channel {
            return Some(Vec::from_iter(
                log.channels.get(self.target.name.as_bytes()),
            ));
        }
        let prefix = glob::literal_prefix(&self.target.name).as_bytes();
        let from_prefix = (Bound::Included(prefix), Bound::Unbounded);
        let channels: Vec<_> = (log.channels.range::<[u8], _>(from_prefix))
            .map_while(|(name, channel)| name.starts_with(prefix).then_some(channel))
            .take(FEW_CHANNELS + 1)
            .collect();
        (channels.len() <= FEW_CHANNELS).then_some(channels)
    }

    fn classify<'a>(&self, log: &Log, message: Message<'a>, position: u64) -> Step<'a> {
        let newest = log
            .channels
            .get(message.channel)
            .and_then(|channel| channel.positions.back());
        if position <= self.all_after {
            Step::Recent(message)
        } else if newest == Some(&position) {
            Step::Missed(message)
        } else {
            Step::Superseded(message)
        }
    }

    fn is_due(&self, log: &Log, message: &Message, position: u64) -> bool {
        let is_among_last = |channel: &Channel| {
            channel.count_through(self.all_after) - channel.count_through(position) < self.last
        };
        (self.target.kind == Kind::Channel
            || glob::matches(self.target.name.as_bytes(), message.channel))
            && (position > self.all_after
                || log.channels.get(message.channel).is_some_and(is_among_last))
    }
}
