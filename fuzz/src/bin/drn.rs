#![no_main]

use valiter_formats::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (reward, terminal) = (Some("energy".into()), vec!["delivered".into()]);
    valiter_fuzz::check(bytes, Format::Drn, ReadOptions { reward, terminal, ..Default::default() });
    valiter_fuzz::check(bytes, Format::Drn, ReadOptions::default());
});
