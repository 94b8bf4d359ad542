#![no_main]

use valiter_formats::{ReadOptions, Worksheet, from_sheets};

// A form feed stands between the sheets.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let sheets = ["keep", "costs", "mend"].into_iter().zip(bytes.split(|&byte| byte == 12));
    let sheet = |(name, text): (&str, &[u8])| Worksheet {
        name: name.into(),
        text: text.into(),
        is_hidden: false,
    };
    let _ = from_sheets(&Vec::from_iter(sheets.map(sheet)), &ReadOptions::default());
});
