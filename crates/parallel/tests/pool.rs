//! The pool, also with more threads than the machine has cores.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use valiter_parallel::{Pool, join, map, threads};

#[test]
fn each_part_runs_once_and_results_come_in_order() {
    for size in [1, 2, 3, 16] {
        let (pool, mut counts) = (Pool::new(Some(size)), [0; 40]);
        for round in 0..2000 {
            let parts = counts[..round % 40].iter_mut().enumerate();
            let squares = pool.map(parts, |(index, count)| {
                *count += 1;
                map(0..index, |_| index).into_iter().sum::<usize>()
            });
            assert!(squares.into_iter().eq((0..round % 40).map(|index| index * index)));
        }
        assert!(counts.into_iter().eq((0..40).rev().map(|later| 50 * later)));
    }
}

#[test]
fn parts_divide_the_threads_and_all_work_at_once() {
    let (pool, meeting) = (Pool::new(Some(7)), Barrier::new(7));
    let meet = || map(0..threads(), |_| (meeting.wait(), threads()).1);
    for _ in 0..20 {
        assert_eq!(pool.install(|| join(meet, meet)), (vec![1; 3], vec![1; 4]));
        // Long enough for the helpers to fall asleep.
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert_eq!(threads(), 1);
}

#[test]
fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
    let pool = Pool::new(Some(4));
    for failing in 0..8 {
        let job = || pool.map(0..8, |part| assert_ne!(part, failing));
        assert!(catch_unwind(AssertUnwindSafe(job)).is_err());
        assert_eq!(pool.install(|| (threads(), join(|| 1, || 2))), (4, (1, 2)));
    }
}
