#![no_main]

use valiter_formats::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut options = ReadOptions::default();
    if bytes.ends_with(b"#") {
        options.select.push(("action".into(), "run".into()));
        options.start = Some("new=0.5,good=1/2".into());
    }
    valiter_fuzz::check(bytes, Format::Csv, options);
});
