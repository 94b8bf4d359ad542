#![no_main]

use valiter_formats::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let model = b"state,action,a,b,c\na,go,0.5,0.25,0.25\na,1,1,,\nb,go,,1,\n";
    let reward_sheet = Some(("second".into(), bytes.into()));
    valiter_fuzz::check(model, Format::Csv, ReadOptions { reward_sheet, ..ReadOptions::default() });
});
