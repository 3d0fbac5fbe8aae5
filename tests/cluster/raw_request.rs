//! One plain HTTP request, for the tests that stand between undangle and the API server.

use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpStream;

pub struct RawRequest {
    pub method: String,
    pub path: String,
    /// The request line and the headers.
    pub head: Vec<String>,
    pub body: Vec<u8>,
}

impl RawRequest {
    pub fn read(stream: &TcpStream) -> io::Result<Option<Self>> {
        let mut input = BufReader::new(stream);
        let head: Vec<_> = input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let [method, path, _] = head.first().map_or("", String::as_str).split(' ').collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        input.read_exact(&mut body)?;
        Ok(Some(Self { method: method.into(), path: path.into(), head, body }))
    }
}
