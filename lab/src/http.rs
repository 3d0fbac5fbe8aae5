//! Just enough blocking HTTP/1.1 for the lab's client and its backends.

use std::fmt;
use std::io::{self, BufRead, Read};

use serde_json::Value;

/// The answer to a request.
#[derive(Clone, Debug, Default)]
pub struct Response {
    /// 0 if no answer came; `text` then says why.
    pub status: u16,
    /// `Null` if the body is not JSON.
    pub body: Value,
    pub text: String,
    /// The text of each `Warning` header, as kubectl shows it.
    pub warnings: Vec<String>,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Asserts a 2xx status.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.is_success(), "expected success, got {self}");
        self
    }

    /// For [`wait_until`](crate::wait_until).
    pub fn into_result(self) -> Result<Self, String> {
        if self.is_success() { Ok(self) } else { Err(self.to_string()) }
    }

    /// The message of a Kubernetes `Status`, or else the whole body.
    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or(&self.text)
    }

    /// The items of a list.
    pub fn items(&self) -> &[Value] {
        items(&self.body["items"])
    }

    pub(crate) fn failed(error: io::Error) -> Self {
        Self { text: error.to_string(), ..Self::default() }
    }

    pub(crate) fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let head = Head::read(stream)?;
        let bytes = head.read_body(stream)?;
        Ok(Self {
            status: head.status,
            body: serde_json::from_slice(&bytes).unwrap_or_default(),
            text: String::from_utf8_lossy(&bytes).into_owned(),
            warnings: head.values("warning").map(warning_text).collect(),
        })
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.status, self.message())?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nWarning: {warning}"))
    }
}

/// The elements of an array; none if it is absent.
pub(crate) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// The header is `299 - "text"`, in which only quotes and backslashes are escaped, as in JSON.
fn warning_text(header: &str) -> String {
    let quoted = header.trim_start_matches("299 - ");
    serde_json::from_str(quoted).unwrap_or_else(|_| header.to_owned())
}

/// A request or a response, up to its body.
pub(crate) struct Head {
    pub status: u16,
    pub method: String,
    pub path: String,
    headers: Vec<(String, String)>,
}

impl Head {
    pub fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let mut bytes = Vec::new();
        while !bytes.ends_with(b"\r\n\r\n") {
            if stream.read_until(b'\n', &mut bytes)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut slots = [httparse::EMPTY_HEADER; 256];
        let (status, method, path, headers) = if bytes.starts_with(b"HTTP/") {
            let mut response = httparse::Response::new(&mut slots);
            response.parse(&bytes).map_err(io::Error::other)?;
            (response.code, None, None, response.headers)
        } else {
            let mut request = httparse::Request::new(&mut slots);
            request.parse(&bytes).map_err(io::Error::other)?;
            (None, request.method, request.path, request.headers)
        };
        let headers = headers.iter().map(|header| {
            let value = String::from_utf8_lossy(header.value).into_owned();
            (header.name.to_ascii_lowercase(), value)
        });
        Ok(Self {
            status: status.unwrap_or_default(),
            method: method.unwrap_or_default().to_owned(),
            path: path.unwrap_or_default().to_owned(),
            headers: headers.collect(),
        })
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.headers.iter().filter(move |(key, _)| key == name);
        named.map(|(_, value)| value.as_str())
    }

    pub fn read_body(&self, stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        if self.values("transfer-encoding").any(|v| v == "chunked") {
            while read_chunk(stream, &mut body)? {}
        } else if let Some(length) = self.values("content-length").next() {
            read_exactly(stream, length.parse().map_err(io::Error::other)?, &mut body)?;
        }
        Ok(body)
    }
}

/// Appends a chunk to `body`, and says whether more follow.
pub(crate) fn read_chunk(stream: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<bool> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    let size = u64::from_str_radix(line.trim_end(), 16).map_err(io::Error::other)?;
    read_exactly(stream, size, body)?;
    stream.read_line(&mut line)?;
    Ok(size > 0)
}

fn read_exactly(stream: &mut impl BufRead, length: u64, into: &mut Vec<u8>) -> io::Result<()> {
    if stream.take(length).read_to_end(into)? as u64 == length {
        Ok(())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
