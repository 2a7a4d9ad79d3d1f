use std::time::Duration;

use super::*;
use crate::{problem::Code, upstream::publisher::job::MAX_BYTES};

const TIMEOUT: Duration = Duration::from_secs(3);

fn all_on(port: u16) -> Arc<Topology> {
    Arc::new(Topology::cluster(vec![(0..=16383, Node::new("h", port))]))
}

fn start() -> (Dispatch, Arc<Line>) {
    let mut dispatch = Dispatch::default();
    let line = dispatch.set_topology(all_on(1), Instant::now()).remove(0);
    (dispatch, line)
}

fn submit(dispatch: &mut Dispatch, payload: impl Into<Bytes>) -> oneshot::Receiver<Answer> {
    let target = Target::new(Kind::Shard, "a").unwrap();
    dispatch.submit(target, payload.into(), Instant::now() + TIMEOUT)
}

fn take_all(dispatch: &mut Dispatch, line: &Line) -> Vec<Job> {
    std::iter::from_fn(|| dispatch.take(line)).collect()
}

fn failure(mut answer: oneshot::Receiver<Answer>) -> Problem {
    answer.try_recv().unwrap().unwrap_err()
}

#[test]
fn redirected_publishes_are_not_overtaken_by_newer_ones() {
    let (mut dispatch, old) = start();
    submit(&mut dispatch, "1");
    submit(&mut dispatch, "2");
    let sent = take_all(&mut dispatch, &old);
    submit(&mut dispatch, "3");
    let new = dispatch.set_topology(all_on(2), Instant::now()).remove(0);
    for job in sent {
        submit(&mut dispatch, "later");
        dispatch.retry(Instant::now());
        assert!(dispatch.take(&new).is_none());
        dispatch.settle(job, Outcome::Returned("MOVED".into()));
    }
    dispatch.retry(Instant::now());
    let payloads: Vec<_> = take_all(&mut dispatch, &new)
        .into_iter()
        .map(|job| job.payload)
        .collect();
    assert_eq!(payloads, ["1", "2", "3", "later", "later"]);
}

#[test]
fn a_refused_publish_fails_rather_than_follow_a_later_one() {
    let (mut dispatch, line) = start();
    let first = submit(&mut dispatch, "1");
    submit(&mut dispatch, "2");
    let outcomes = [Outcome::Returned("TRYAGAIN".into()), Outcome::Sent(Ok(1))];
    for (job, outcome) in take_all(&mut dispatch, &line).into_iter().zip(outcomes) {
        dispatch.settle(job, outcome);
    }
    assert_eq!(failure(first).code, Code::UpstreamUnavailable);
    assert!(dispatch.lanes.is_empty());
}

#[test]
fn a_publish_that_is_refused_until_its_deadline_is_told_why() {
    let (mut dispatch, line) = start();
    let answer = submit(&mut dispatch, "1");
    for now in [Instant::now(), Instant::now() + TIMEOUT] {
        let job = dispatch.take(&line).unwrap();
        dispatch.settle(job, Outcome::Returned("CLUSTERDOWN".into()));
        dispatch.retry(now);
    }
    assert!(failure(answer).message.contains("CLUSTERDOWN"));
    assert!(dispatch.lanes.is_empty() && !dispatch.is_holding());
}

#[test]
fn a_full_queue_refuses_at_once_and_shutdown_answers_the_rest() {
    let (mut dispatch, _line) = start();
    let half = Bytes::from(vec![0; MAX_BYTES / 2]);
    let queued = submit(&mut dispatch, half.clone());
    assert!(!dispatch.has_room());
    submit(&mut dispatch, half);
    assert_eq!(
        failure(submit(&mut dispatch, "1")).code,
        Code::UpstreamUnavailable
    );

    dispatch.close();
    assert_eq!(failure(queued).code, Code::ShuttingDown);
    assert_eq!(dispatch.load, Load::default());
}

#[test]
fn publishes_wait_for_the_first_search_and_fail_with_it() {
    let mut dispatch = Dispatch::default();
    let mut answer = submit(&mut dispatch, "1");
    assert!(answer.try_recv().is_err());
    dispatch.set_topology(
        Arc::new(Topology::unknown("WRONGPASS".into())),
        Instant::now(),
    );
    assert!(failure(answer).message.contains("WRONGPASS"));
}

#[test]
fn a_channel_uses_a_new_node_only_a_while_after_the_old_one_last_answered() {
    let (mut dispatch, old) = start();
    let (channel, began) = (Target::new(Kind::Channel, "a").unwrap(), Instant::now());
    dispatch.submit(channel.clone(), "1".into(), began + TIMEOUT);
    let first = dispatch.take(&old).unwrap();
    let new = dispatch.set_topology(all_on(2), began).remove(0);
    dispatch.submit(channel, "2".into(), began + TIMEOUT);

    dispatch.retry(began + HANDOVER);
    dispatch.settle(first, Outcome::Sent(Ok(0)));
    dispatch.retry(began + HANDOVER * 3 / 2);
    assert!(dispatch.take(&new).is_none());
    dispatch.retry(began + HANDOVER * 2);
    assert!(dispatch.take(&new).is_some() && !dispatch.is_holding());
}
