//! Files of the repository that a test generates.

use std::{env, fs};

use crate::repository;

/// `INSTA_UPDATE=always` rewrites the file first, as it does the snapshots.
#[track_caller]
pub fn assert_generated(path: &str, wanted: &str) {
    let file = repository(path);
    if env::var("INSTA_UPDATE").is_ok_and(|value| value == "always") {
        fs::write(&file, wanted).expect("rewrite a generated file");
    }
    let is_current = fs::read_to_string(file).is_ok_and(|text| text == wanted);
    assert!(is_current, "{path} is out of date: run this test with INSTA_UPDATE=always");
}
