//! How fast sweeps shrink the span of the residual, and how many more it will take.

#[derive(Default)]
pub struct Pace {
    /// The span at the start of each policy, and its least so far after each sweep.
    spans: Vec<f64>,
    /// Where those of the present policy begin.
    start: usize,
    widest: f64,
    goal: f64,
}

impl Pace {
    pub fn begin_policy(&mut self, span: f64, goal: f64) {
        (self.start, self.widest, self.goal) = (self.spans.len(), self.widest.max(span), goal);
        self.spans.push(span);
    }

    /// Notes a sweep. A leap may widen the span for a few of them, which does not count.
    pub fn observe(&mut self, span: f64) {
        self.spans.push(span.min(self.span()));
    }

    pub fn span(&self) -> f64 {
        self.spans[self.spans.len() - 1]
    }

    /// The sweeps under the present policy.
    pub fn sweeps(&self) -> usize {
        self.spans.len() - 1 - self.start
    }

    /// The sweeps to go, at the pace of the later half of those under the present policy.
    pub fn to_go(&self) -> Option<f64> {
        self.to_go_over((self.sweeps() / 2).max(2)).filter(|_| self.sweeps() >= 2)
    }

    /// The same at the pace of the last `sweeps`, under any policies, once there are so many.
    pub fn to_go_over(&self, sweeps: usize) -> Option<f64> {
        let earlier = self.spans[self.spans.len().checked_sub(sweeps + 1)?];
        Some(self.to_go_from(earlier, sweeps))
    }

    /// The same at the pace of the whole run.
    pub fn to_go_overall(&self) -> f64 {
        self.to_go_from(self.widest, self.spans.len())
    }

    fn to_go_from(&self, earlier: f64, sweeps: usize) -> f64 {
        sweeps as f64 * (self.span() / self.goal).ln() / (earlier / self.span()).ln().max(0.0)
    }
}
