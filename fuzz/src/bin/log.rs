#![no_main]

use valiter_formats::{Format, ReadOptions};

// Without a header of its own, the input is the rows of a panel.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let header: &[u8] =
        if bytes.starts_with(b"s") { b"" } else { b"time,unit,state,action,cost\n" };
    valiter_fuzz::check(&[header, bytes].concat(), Format::Log, ReadOptions::default());
});
