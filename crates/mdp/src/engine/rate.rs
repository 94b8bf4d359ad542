//! How fast sweeps under a policy shrink the span of the residual, and how many more it will take.

#[derive(Default)]
pub struct Rate {
    /// The span that would end the solve.
    pub target: f64,
    pub policies: usize,
    pub all_sweeps: usize,
    /// The span at the start of each policy, and its least so far after each sweep.
    spans: Vec<f64>,
    /// Where those of the present policy begin.
    start: usize,
}

impl Rate {
    pub fn begin_policy(&mut self, span: f64) {
        (self.start, self.policies) = (self.spans.len(), self.policies + 1);
        self.spans.push(span);
    }

    pub fn observe(&mut self, span: f64) {
        self.all_sweeps += 1;
        self.spans.push(span.min(self.span()));
    }

    pub fn span(&self) -> f64 {
        self.spans[self.spans.len() - 1]
    }

    /// The sweeps under the present policy.
    pub fn sweeps(&self) -> usize {
        self.spans.len() - 1 - self.start
    }

    /// At the pace of the later half of the sweeps under the present policy; 0 before two.
    pub fn sweeps_left(&self) -> f64 {
        if self.sweeps() < 2 {
            0.0
        } else {
            self.sweeps_left_at_pace_of((self.sweeps() / 2).max(2))
        }
    }

    /// At the pace of the last `sweeps`, under any policies; 0 until there are so many.
    pub fn sweeps_left_at_pace_of(&self, sweeps: usize) -> f64 {
        self.spans.iter().nth_back(sweeps).map_or(0.0, |earlier| {
            sweeps as f64 * (self.span() / self.target).ln() / (earlier / self.span()).ln().max(0.0)
        })
    }
}
