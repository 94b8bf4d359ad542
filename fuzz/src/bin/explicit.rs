#![no_main]

use valiter_formats::{ReadOptions, read_explicit_texts};

// A form feed stands between the transitions, the labels and the rewards.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut files = text.split('\x0c');
    let options = ReadOptions { underlying_mdp: true, ..ReadOptions::default() };
    let _ = read_explicit_texts([(); 3].map(|()| files.next().unwrap_or_default()), &options);
});
