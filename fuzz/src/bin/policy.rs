#![no_main]

use valiter_formats::{Format, ReadOptions, read_bytes, read_policy_from};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let machine = include_bytes!("../../../examples/machine.csv");
    if !valiter_fuzz::is_large(bytes) {
        let mdp = read_bytes(machine, Format::Csv, &ReadOptions::default()).unwrap();
        let _ = read_policy_from(bytes, &mdp);
    }
});
