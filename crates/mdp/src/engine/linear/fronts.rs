//! The order in which to eliminate some states, and which are linked by then. Both are faer's for a
//! Cholesky factor of P + Pᵀ, under the approximate minimum degree ordering. Each of that factor's
//! supernodes is one front.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use faer::Side;
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::SupernodalThreshold;
use faer::sparse::linalg::cholesky::{self, CholeskySymbolicParams, SymbolicCholeskyRaw};

use crate::task::Task;
use crate::{Result, graph, memory};

pub struct Fronts {
    /// The states, in the order of their elimination. Everything else goes by place in this.
    pub order: Vec<u32>,
    /// The place of each state, and last that of leaving.
    pub places: Vec<u32>,
    /// The front that eliminates each place.
    pub homes: Vec<u32>,
    pub list: Vec<Front>,
    members: Vec<u32>,
}

/// Some consecutive places, and the later ones that they are linked with.
pub struct Front {
    pub own: Range<usize>,
    members: Range<usize>,
    /// Where its part of the factors lies.
    pub factors: Range<usize>,
}

impl Fronts {
    /// For `size` states with these `links`, if eliminating them takes at most `most_work`
    /// multiplications and fits in memory.
    pub fn new(
        size: usize,
        links: impl Iterator<Item = (u32, u32)> + Clone,
        most_work: f64,
        task: &mut Task,
    ) -> Result<Option<Self>> {
        let (starts, rows) = graph::grouped(size, links.map(|(a, b)| (a.max(b), a.min(b))));
        let plan = move || Self::of_pattern(&starts, &rows, most_work);
        Ok(if size < 20_000 { plan() } else { interruptibly(plan, task)?.flatten() })
    }

    fn of_pattern(starts: &[u32], rows: &[u32], most_work: f64) -> Option<Self> {
        let size = starts.len() - 1;
        let pattern = SymbolicSparseColMatRef::new_unsorted_checked(size, size, starts, None, rows);
        let always = SupernodalThreshold(-1.0);
        let settings = CholeskySymbolicParams {
            supernodal_flop_ratio_threshold: always,
            ..Default::default()
        };
        let found = cholesky::factorize_symbolic_cholesky(
            pattern,
            Side::Upper,
            Default::default(),
            settings,
        )
        .ok()?;
        let SymbolicCholeskyRaw::Supernodal(nodes) = found.raw() else { return None };

        let (mut list, mut members, mut homes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut work, mut entries) = (0.0, 0);
        for index in 0..nodes.n_supernodes() {
            let (own, later) = (
                nodes.supernode_begin()[index]..nodes.supernode_end()[index],
                nodes.supernode(index).pattern(),
            );
            let (first, count) = (members.len(), own.len());
            members.extend(own.clone().chain(later.iter().copied()));
            homes.extend(own.clone().map(|_| index as u32));
            work += (((count + later.len()) as f64).powi(3) - (later.len() as f64).powi(3)) / 3.0;
            let factors = entries..entries + count * (count + 2 * later.len() + 1);
            entries = factors.end;
            list.push(Front {
                own: own.start as usize..own.end as usize,
                members: first..members.len(),
                factors,
            });
        }
        let (order, places) = found.perm()?.arrays();
        let fits = work <= most_work && memory::check(24.0 * entries as f64, String::new).is_ok();
        fits.then(|| Self {
            order: order.to_vec(),
            places: [places, &[size as u32]].concat(),
            homes,
            list,
            members,
        })
    }

    /// The front's own places, and then the later ones.
    pub fn members(&self, front: &Front) -> &[u32] {
        &self.members[front.members.clone()]
    }

    pub fn later(&self, front: &Front) -> &[u32] {
        &self.members(front)[front.own.len()..]
    }

    /// Whether these fronts serve for `size` states with other `links` too.
    pub fn hold(&self, size: usize, mut links: impl Iterator<Item = (u32, u32)>) -> bool {
        size == self.order.len()
            && links.all(|(a, b)| {
                let (a, b) = (self.places[a as usize], self.places[b as usize]);
                let front = &self.list[self.homes[a.min(b) as usize] as usize];
                self.members(front).binary_search(&a.max(b)).is_ok()
            })
    }
}

/// Runs `work`, which cannot be stopped, on a thread that an interrupted caller leaves behind.
fn interruptibly<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
    task: &mut Task,
) -> Result<Option<T>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()).is_ok());
    loop {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Err(RecvTimeoutError::Timeout) => task.report()?,
            outcome => return Ok(outcome.ok()),
        }
    }
}
