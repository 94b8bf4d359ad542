//! Long jobs on all threads, with chances to stop between them.

use valiter_mdp::{Result, Task};

/// The parts that are done between two chances to stop; fewer where their results are large.
const ROUND: usize = 512;
const SHORT_ROUND: usize = 32;
/// The entries of a vector that one thread takes at a time.
pub const CHUNK: usize = 1 << 15;

/// Does `work` on every part, and returns the results in the order of the parts.
pub fn map<P: Send, R: Send>(
    task: &Task,
    parts: impl Iterator<Item = P>,
    work: impl Fn(P) -> R + Sync,
) -> Result<Vec<R>> {
    let (mut parts, mut results) = (parts.peekable(), Vec::new());
    while parts.peek().is_some() {
        results.extend(task.pool.map(Vec::from_iter(parts.by_ref().take(ROUND)), &work));
        task.report()?;
    }
    Ok(results)
}

/// As [`map`], but hands each result to `take`, in order, while the next few are made.
pub fn stream<P: Send, R: Send>(
    task: &Task,
    parts: impl Iterator<Item = P>,
    work: impl Fn(P) -> R + Sync,
    mut take: impl FnMut(R) -> Result<()> + Send,
) -> Result<()> {
    enum Chore<'a, P, R, F> {
        Take(&'a mut F, Vec<R>),
        Work(P),
    }
    let is_long = parts.size_hint().0 > SHORT_ROUND;
    let round = SHORT_ROUND * if is_long { valiter_parallel::cores().div_ceil(2) } else { 1 };
    let (mut parts, mut made) = (parts.peekable(), Vec::new());
    while parts.peek().is_some() {
        let taking = (!made.is_empty()).then_some(Chore::Take(&mut take, made));
        let chores = taking.into_iter().chain(parts.by_ref().take(round).map(Chore::Work));
        let done = task.pool.map(Vec::from_iter(chores), |chore| match chore {
            Chore::Take(take, made) => made.into_iter().try_for_each(take).map(|()| None),
            Chore::Work(part) => Ok(Some(work(part))),
        });
        made = done.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        task.report()?;
    }
    made.into_iter().try_for_each(take)
}
