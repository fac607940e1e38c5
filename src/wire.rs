//! Messages on a socket between two of leakproof's processes: a length, and then the value.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every message is plain data")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

pub(crate) fn send(mut socket: impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = encode(message);
    socket.write_all(&[&(body.len() as u64).to_le_bytes(), body.as_slice()].concat())
}

/// Reads no byte beyond the message, since a worker and its runners share one socket.
pub(crate) fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    socket.read_exact(&mut length)?;
    let mut body = Vec::new();
    socket.take(u64::from_le_bytes(length)).read_to_end(&mut body)?;
    decode(&body)
}
