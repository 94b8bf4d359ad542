//! The matrix product beside faer's, and the thread pool beside rayon's.
//!
//!     cargo run --release --manifest-path benchmarks/kernels/Cargo.toml

use std::hint::black_box;
use std::time::{Duration, Instant};

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};
use rayon::prelude::*;
use valiter_nn::{Activation, Input, Network, Pass, Shape};
use valiter_parallel::{Pool, map};

/// The median microseconds of a call, over seven rounds.
fn time(mut work: impl FnMut()) -> f64 {
    let mut rounds = [0; 7].map(|_| {
        let (began, mut calls) = (Instant::now(), 0);
        while began.elapsed() < Duration::from_millis(15) {
            (0..16).for_each(|_| work());
            calls += 16;
        }
        began.elapsed().as_secs_f64() * 1e6 / f64::from(calls)
    });
    rounds.sort_by(f64::total_cmp);
    rounds[3]
}

/// One layer with its bias, beside faer's bare product in the best of its eight layouts.
fn product(rows: usize, inputs: usize, outputs: usize) {
    let (weight, value) = (|i, o| ((i * 7 + o) % 5) as f32, |r, i| ((r + i * 3) % 4) as f32);
    let mut network = Network::zeros(Shape {
        input: Input::Dense(inputs),
        convolutions: vec![],
        hidden: vec![],
        activation: Activation::Relu,
        layer_norm: false,
        outputs,
        extras: 0,
    });
    for (at, place) in network.weight_places(0).enumerate() {
        network.parameters_mut()[place] = weight(at % inputs, at / inputs);
    }
    let mut pass = Pass::new(&network, rows);
    pass.fill(rows, |row, input| (0..inputs).for_each(|at| input[at] = value(row, at)));
    let ours = time(|| network.forward(black_box(&mut pass), rows));

    let both = |matrix: Mat<f32>| [matrix.transpose().to_owned(), matrix];
    let (left, right) = (Mat::from_fn(rows, inputs, value), Mat::from_fn(inputs, outputs, weight));
    let (lefts, rights, mut results) = (both(left), both(right), both(Mat::zeros(rows, outputs)));
    let layouts = (0..8).map(|layout| {
        let left = if layout & 1 == 0 { lefts[0].transpose() } else { lefts[1].as_ref() };
        let right = if layout & 2 == 0 { rights[0].transpose() } else { rights[1].as_ref() };
        let result = results[layout / 4].as_mut();
        let mut result = if layout < 4 { result.transpose_mut() } else { result };
        time(|| matmul(black_box(result.as_mut()), Accum::Replace, left, right, 1.0, Par::Seq))
    });
    let theirs = layouts.fold(f64::INFINITY, f64::min);
    assert_eq!(pass.output(rows - 1)[outputs - 1], results[1][(rows - 1, outputs - 1)]);
    println!(
        "{rows:>4} × {inputs:>4} × {outputs:<4}{ours:>9.2} µs, {:>3.0} GFLOP/s; faer {theirs:>8.2} µs; {:.2}x",
        2e-3 * (rows * inputs * outputs) as f64 / ours,
        theirs / ours
    );
}

/// What it costs to share two parts of 5 µs after `gap` µs of serial work.
fn hand_over(gap: f64) {
    let busy = |microseconds: f64| {
        let began = Instant::now();
        while began.elapsed().as_secs_f64() * 1e6 < microseconds {}
    };
    let beyond = |job: &dyn Fn()| time(|| _ = (job(), busy(gap))) - 5.0 - gap;
    let ours = Pool::new(Some(2)).install(|| beyond(&|| _ = map(0..2, |_| busy(5.0))));
    let rayon = rayon::ThreadPoolBuilder::new().num_threads(2).build().expect("two threads start");
    let theirs = rayon.install(|| beyond(&|| (0..2).into_par_iter().for_each(|_| busy(5.0))));
    println!("a hand-over after {gap} µs: {ours:.1} µs; rayon {theirs:.1} µs");
}

fn main() {
    for (rows, inputs, outputs) in
        [(1, 64, 64), (8, 64, 64), (64, 64, 64), (64, 64, 2), (256, 256, 256), (32, 3136, 512)]
    {
        product(rows, inputs, outputs);
    }
    [0.0, 50.0].into_iter().for_each(hand_over);
}
