//! Rows of metrics as the records of a TensorBoard event file.

use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

pub const FILE: &str = "events.out.tfevents.valiter";

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, tag = "3")]
    file_version: String,
    #[prost(message, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    scalars: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    value: Option<f32>,
}

/// The record with which a file begins.
pub fn header() -> Vec<u8> {
    frame(&Event { wall_time: now(), file_version: "brain.Event:2".into(), ..Event::default() })
}

/// The record of a `row`, whose first figure is the step, logged so many seconds `ago`.
pub fn record(row: &[(&str, f64)], ago: f64) -> Vec<u8> {
    let known = row[1..].iter().filter(|figure| !figure.1.is_nan());
    let scalars =
        known.map(|&(name, value)| Scalar { tag: name.into(), value: Some(value as f32) });
    let summary = Some(Summary { scalars: scalars.collect() });
    frame(&Event { wall_time: now() - ago, step: row[0].1 as i64, summary, ..Event::default() })
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// A length and a message, each followed by its masked CRC-32C.
fn frame(event: &Event) -> Vec<u8> {
    let sum = |bytes: &[u8]| {
        crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
    };
    let message = event.encode_to_vec();
    let length = (message.len() as u64).to_le_bytes();
    [&length[..], &sum(&length), &message, &sum(&message)].concat()
}
