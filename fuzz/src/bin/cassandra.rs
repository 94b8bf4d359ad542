#![no_main]

use valiter_formats::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if !valiter_fuzz::is_large(bytes) {
        valiter_fuzz::check(bytes, Format::Cassandra, ReadOptions::default());
    }
});
