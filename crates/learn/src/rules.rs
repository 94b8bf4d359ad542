//! Update rules, as functions of numbers (Sutton and Barto 2018, chapters 6, 7 and 12).

use std::ops::{Add, Mul};

use valiter_env::Status;

/// The weight of the successor's value in a target. Termination zeroes it; a time limit does not.
#[inline(always)]
pub fn discount(gamma: f64, status: Status) -> f64 {
    if status == Status::Terminated { 0.0 } else { gamma }
}

/// R + discount × ahead. With v(S') ahead it is the target of TD, with q(S', A') of SARSA, with the
/// policy's mean of q(S', ·) of expected SARSA, and with its maximum of Q-learning. With later rewards
/// ahead it makes the n-step return, backwards in a window of steps or forwards in a replay memory.
#[inline(always)]
pub fn target<T: Add<Output = T> + Mul<Output = T>>(reward: T, discount: T, ahead: T) -> T {
    reward + discount * ahead
}

/// One step backwards of generalised advantage estimation (Schulman et al. 2016): this step's TD
/// `error` plus γλ times the `later` advantage. Any end of an episode cuts the trace.
#[inline(always)]
pub fn advantage(error: f64, gamma_lambda: f64, status: Status, later: f64) -> f64 {
    if status.is_over() { error } else { error + gamma_lambda * later }
}

/// Huber's loss and its slope: quadratic for errors within ±`delta`, and linear beyond.
#[inline(always)]
pub fn huber(error: f32, delta: f32) -> (f32, f32) {
    let slope = error.clamp(-delta, delta);
    (slope * (error - 0.5 * slope), slope)
}

/// PPO's objective min(ρÂ, clip(ρ)Â) and its weight on ∇log π (Schulman et al. 2017).
#[inline(always)]
pub fn clipped_surrogate(ratio: f32, advantage: f32, clip: f32) -> (f32, f32) {
    let (free, clipped) = (ratio * advantage, ratio.clamp(1.0 - clip, 1.0 + clip) * advantage);
    std::hint::select_unpredictable(clipped < free, (clipped, 0.0), (free, free))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_bootstraps_but_cuts_the_trace() {
        assert_eq!(target(1.0, discount(0.5, Status::Truncated), 4.0), 3.0);
        assert_eq!(target(1.0, discount(0.5, Status::Terminated), 4.0), 1.0);
        assert_eq!(advantage(1.0, 0.5, Status::Truncated, 4.0), 1.0);
        assert_eq!(advantage(1.0, 0.5, Status::Running, 4.0), 3.0);
    }

    #[test]
    fn slopes_match_finite_differences() {
        for x in [-2.5f32, -0.4, -0.1, 0.1, 0.6, 1.7] {
            let slope = |f: &dyn Fn(f32) -> f32| (f(x + 1e-2) - f(x - 1e-2)) / 2e-2;
            assert!((slope(&|x| huber(x, 1.0).0) - huber(x, 1.0).1).abs() < 1e-3);
            for advantage in [-2.0, 3.0] {
                let surrogate = |x: f32| clipped_surrogate(x.exp(), advantage, 0.2);
                assert!((slope(&|x| surrogate(x).0) - surrogate(x).1).abs() < 1e-3);
            }
        }
    }
}
