//! Tells a leak from an allocator that is warming up.

use std::fs;

use crate::support::Process;

/// The memory that a process has allocated and touched, without its code.
pub fn resident_kib(process: &Process) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let (_, rest) = status.split_once("RssAnon:").unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

/// Whether the median rose from each third of the samples to the next by more than noise, which
/// is the larger the fewer they are.
pub fn keeps_growing(samples_kib: &[u64]) -> bool {
    let third = samples_kib.len() / 3;
    if third == 0 {
        return false;
    }
    let noise = 512 + 4096 / third as u64;
    let median = |part: &[u64]| *part.to_vec().select_nth_unstable(third / 2).1;
    let medians: Vec<_> = samples_kib.rchunks_exact(third).map(median).collect();
    medians[0] > medians[1] + noise && medians[1] > medians[2] + noise
}

#[test]
fn a_slow_leak_is_growth_and_a_warm_up_is_not() {
    let leak: Vec<_> = (0..240).map(|round| 9000 + 10 * round).collect();
    assert!(keeps_growing(&leak));
    let warm_up: Vec<_> = (0..240).map(|round| 100 * round.min(90)).collect();
    assert!(!keeps_growing(&warm_up));
}
