//! Reading a file or a pipe, up to a limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_MIB: u64 = 128;
pub const MAX_BYTES: u64 = MAX_MIB << 20;

pub(super) fn file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    decode(&file, file.metadata()?.len())
}

/// A pipe's `size` is 0.
pub(super) fn decode(input: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is over the limit of {MAX_MIB} MiB; split it"));
    if size > MAX_BYTES {
        return Err(too_large());
    }
    let (mut input, mut bytes) = (input.take(MAX_BYTES + 1), Vec::with_capacity(size as usize));
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&mut input).read_to_end(&mut bytes)?;
    if input.limit() == 0 { Err(too_large()) } else { Ok(bytes) }
}

pub(super) fn name(path: &Path) -> String {
    // Code scanning finds a file by its path from the repository's root, with no `./`.
    path.strip_prefix(".").ok().filter(|rest| *rest != "").unwrap_or(path).display().to_string()
}
