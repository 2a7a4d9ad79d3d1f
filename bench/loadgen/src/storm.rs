//! Many clients join one channel without waiting for each other, then all leave, while a
//! bystander is timed.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use memchr::memmem;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use crate::admin::StatsPoller;
use crate::args::Args;
use crate::bystander::Bystander;
use crate::report::Report;
use crate::{net, procfs, ws};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Few enough that the bystander never waits long behind the generator's own work.
const CLIENTS_PER_TURN: usize = 8;
const BYSTANDER_RATE: u32 = 2000;
const STATS_INTERVAL: Duration = Duration::from_millis(5);

/// What one turn of a phase found.
#[derive(PartialEq)]
enum Turn {
    Worked,
    Waited,
    Finished,
}

pub fn run(args: &Args, pids: &[u32], report: &mut Report) -> io::Result<()> {
    let mut bystander = Bystander::connect(args, args.bystander.unwrap_or(BYSTANDER_RATE))?;
    let mut timed = |name: &str, step: &mut dyn FnMut() -> io::Result<Turn>| {
        let (before, start) = (procfs::threads_cpu_ns(pids)?, Instant::now());
        let (mut elapsed, mut busy) = (Duration::ZERO, Duration::ZERO);
        loop {
            let turn = step()?;
            bystander.turn()?;
            let now = start.elapsed();
            if turn != Turn::Waited {
                busy += now - elapsed;
            }
            elapsed = now;
            if turn == Turn::Finished {
                break;
            }
            if elapsed > TIME_LIMIT {
                return Err(io::Error::other(format!("{name} took over {TIME_LIMIT:?}")));
            }
        }
        let cpu_ns = procfs::threads_cpu_ns(pids)? - before;
        let (us, clients) = (elapsed.as_micros() as f64, args.subscribers.into());
        bystander.report(&format!("{name}_bystander"), report)?;
        report.put(&format!("{name}_us"), us);
        report.ratio(&format!("{name}_us_per_client"), us, clients);
        report.ratio(&format!("{name}_cpu_ns_per_client"), cpu_ns, clients);
        report.ratio(&format!("{name}_server_busy"), cpu_ns / 1e3, us);
        let busy_us = busy.as_micros() as f64;
        report.ratio(&format!("{name}_generator_busy"), busy_us, us);
        Ok(())
    };

    let mut crowd = Crowd::new(args)?;
    timed("joining", &mut || crowd.join())?;
    let mut poller = StatsPoller::connect(args, STATS_INTERVAL)?;
    timed("leaving", &mut || {
        let present = crowd.clients.len();
        let staying = present.saturating_sub(CLIENTS_PER_TURN);
        crowd.clients.truncate(staying);
        poller.turn()?;
        Ok(match (poller.connected, present) {
            (Some(1), _) => Turn::Finished,
            (_, 0) => Turn::Waited,
            _ => Turn::Worked,
        })
    })?;
    report.ok = true;
    Ok(())
}

struct Crowd<'a> {
    args: &'a Args,
    request: String,
    poll: Poll,
    events: Events,
    clients: Vec<Client>,
    subscribed: u32,
}

struct Client {
    stream: TcpStream,
    asked: bool,
    /// What the server has said, until it confirms the subscription.
    greeting: Option<Vec<u8>>,
}

impl<'a> Crowd<'a> {
    fn new(args: &'a Args) -> io::Result<Self> {
        let path = args.target.subscribe_path(0, args.key.as_deref());
        Ok(Self {
            args,
            request: ws::upgrade_request(args.addr, &path),
            poll: Poll::new()?,
            events: Events::with_capacity(4 * CLIENTS_PER_TURN),
            clients: Vec::new(),
            subscribed: 0,
        })
    }

    /// Starts a few more clients and advances others. It is finished when all are subscribed.
    fn join(&mut self) -> io::Result<Turn> {
        let started = self.clients.len();
        for i in (started..self.args.subscribers as usize).take(CLIENTS_PER_TURN) {
            let mut stream = net::begin_connecting(self.args.addr, i)?;
            let both = Interest::READABLE | Interest::WRITABLE;
            self.poll.registry().register(&mut stream, Token(i), both)?;
            self.clients.push(Client {
                stream,
                asked: false,
                greeting: Some(Vec::new()),
            });
        }
        self.poll.poll(&mut self.events, Some(Duration::ZERO))?;
        for event in &self.events {
            let client = &mut self.clients[event.token().0];
            if !client.asked {
                client.stream.write_all(self.request.as_bytes())?;
                client.asked = true;
            } else if client.is_newly_subscribed()? {
                self.subscribed += 1;
            }
        }
        Ok(if self.subscribed == self.args.subscribers {
            Turn::Finished
        } else if self.clients.len() == started && self.events.is_empty() {
            Turn::Waited
        } else {
            Turn::Worked
        })
    }
}

impl Client {
    fn is_newly_subscribed(&mut self) -> io::Result<bool> {
        let mut buffer = [0; 2048];
        let n = net::progress(self.stream.read(&mut buffer))?.unwrap_or(0);
        let Some(greeting) = &mut self.greeting else {
            return Ok(false);
        };
        greeting.extend(&buffer[..n]);
        if memmem::find(greeting, b"\r\n").is_some() && !greeting.starts_with(b"HTTP/1.1 101") {
            let answer = String::from_utf8_lossy(greeting);
            return Err(io::Error::other(format!("upgrade refused: {answer}")));
        }
        let confirmed =
            |greeting: &mut Vec<u8>| memmem::find(greeting, b"\"subscribed\"").is_some();
        Ok(self.greeting.take_if(confirmed).is_some())
    }
}
