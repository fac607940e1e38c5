//! One HTTP exchange with the server. It follows no redirect and knows no proxy, so it can reach
//! nothing else.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};
use ureq_proto::http::{self, HeaderMap, StatusCode};
use ureq_proto::{BodyMode, Error};

use super::port;
use crate::requests::{Filling, Request};
use crate::trace::HangUp;
use crate::worker::os::becomes_readable;

/// How often a wait asks whether it is to go on.
const SLICE: Duration = Duration::from_millis(10);
/// The rest of a longer body is read, and thrown away.
const MOST_KEPT: usize = 16 << 20;

/// A request as it is sent.
pub(super) struct Message {
    bytes: Vec<u8>,
    /// Where a client that goes away stops: in the middle of the body, or else of the head.
    middle: usize,
    reader: Call<RecvResponse>,
}

pub(super) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub(super) enum Failure {
    /// The connection ended before any byte of a response.
    Unanswered(io::Error),
    /// The response was cut short, or was not HTTP.
    Broken(String),
    /// The caller would wait no longer.
    GivenUp,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Broken(format!("the response is not HTTP/1 ({error})"))
    }
}

impl Message {
    pub fn new(request: &Request, filling: &Filling<'_>) -> Result<Self, String> {
        let body = request.body.fill(filling);
        let has_body = !body.is_empty() || matches!(&*request.method, "POST" | "PUT" | "PATCH");
        let mut head = http::Request::builder().method(&*request.method).uri(request.path(filling));
        for (name, value) in &request.headers {
            head = head.header(name, value.fill(filling));
        }
        if has_body {
            head = head.header("content-length", body.len());
        }
        let head = head.body(()).map_err(|why| why.to_string())?;
        let room = head.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
        let room = room.sum::<usize>() + head.uri().to_string().len() + 256;
        let encode = || {
            let (mut call, mut bytes) = (Call::new(head)?, vec![0; room]);
            if has_body {
                call.force_send_body();
            }
            let mut call = call.proceed();
            let length = call.write(&mut bytes)?;
            bytes.truncate(length);
            let reader = match call.proceed()? {
                Some(SendRequestResult::RecvResponse(call)) => Some(call),
                Some(SendRequestResult::SendBody(mut call)) => {
                    call.consume_direct_write(body.len()).map(|()| call.proceed())?
                }
                _ => None,
            };
            let middle = if body.is_empty() { length / 2 } else { length + body.len() / 2 };
            bytes.extend(&body);
            Ok(Self { bytes, middle, reader: reader.ok_or(Error::OutputOverflow)? })
        };
        encode().map_err(|why: Error| why.to_string())
    }
}

/// It keeps its connection for as long as the server does.
pub(super) struct Client {
    address: SocketAddr,
    connection: Option<TcpStream>,
    buffer: Vec<u8>,
}

/// Says whether a wait is to go on.
pub(super) type GoOn<'a> = &'a dyn Fn() -> bool;

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, connection: None, buffer: vec![0; 64 << 10] }
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    /// Reads the response to its end.
    pub fn exchange(&mut self, message: Message, go_on: GoOn<'_>) -> Result<Response, Failure> {
        let mut wire = self.send(&message.bytes, go_on)?;
        let (head, rest) = wire.head(message.reader)?;
        let mut body = Vec::new();
        let end = match rest {
            Some(RecvResponseResult::RecvBody(mut call)) => {
                while wire.more_of_the_body(&mut call, &mut body)? {}
                call.proceed()
            }
            Some(RecvResponseResult::Redirect(call)) => Some(RecvBodyResult::Redirect(call)),
            Some(RecvResponseResult::Cleanup(call)) => Some(RecvBodyResult::Cleanup(call)),
            None => None,
        };
        let must_close = end.is_none_or(|end| match end {
            RecvBodyResult::Redirect(call) => call.must_close_connection(),
            RecvBodyResult::Cleanup(call) => call.must_close_connection(),
        });
        self.connection = (!must_close && wire.unread.is_empty()).then_some(wire.stream);
        Ok(Response { status: head.status, headers: head.headers, body })
    }

    /// Goes as far as the moment at which to hang up. Dropping the result does that.
    pub fn begin(
        &mut self,
        message: Message,
        moment: HangUp,
        go_on: GoOn<'_>,
    ) -> Result<TcpStream, Failure> {
        let end = if moment == HangUp::Sending { message.middle } else { message.bytes.len() };
        let mut wire = self.send(&message.bytes[..end], go_on)?;
        if moment == HangUp::Reading
            && let (_, Some(RecvResponseResult::RecvBody(mut call))) = wire.head(message.reader)?
        {
            let mut body = Vec::new();
            while body.is_empty() && wire.more_of_the_body(&mut call, &mut body)? {}
        }
        Ok(wire.stream)
    }

    fn send<'a>(&'a mut self, mut bytes: &[u8], go_on: GoOn<'a>) -> Result<Wire<'a>, Failure> {
        let connect = || {
            let stream = port::connect(&self.address)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(SLICE))?;
            stream.set_write_timeout(Some(SLICE)).map(|()| stream)
        };
        // The server may have closed it since.
        self.connection.take_if(|stream| becomes_readable(stream, Duration::ZERO));
        let mut stream =
            self.connection.take().map_or_else(connect, Ok).map_err(Failure::Unanswered)?;
        while !bytes.is_empty() {
            match stream.write(bytes) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(why) if is_a_pause(&why) && !go_on() => return Err(Failure::GivenUp),
                Err(why) if is_a_pause(&why) => {}
                // A server may refuse a request, and close, before it has had all of it.
                Err(_) => break,
            }
        }
        let (buffer, unread) = (&mut self.buffer[..], Vec::new());
        Ok(Wire { stream, buffer, unread, has_answered: false, go_on })
    }
}

fn is_a_pause(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

/// A connection on which a response is due.
struct Wire<'a> {
    stream: TcpStream,
    buffer: &'a mut [u8],
    /// What has come, and has not been parsed.
    unread: Vec<u8>,
    has_answered: bool,
    go_on: GoOn<'a>,
}

impl Wire<'_> {
    fn head(
        &mut self,
        mut reader: Call<RecvResponse>,
    ) -> Result<(http::response::Parts, Option<RecvResponseResult>), Failure> {
        loop {
            let (used, response) = reader.try_response(&self.unread, false)?;
            self.unread.drain(..used);
            match response {
                Some(response) => return Ok((response.into_parts().0, reader.proceed())),
                None if used == 0 && !self.receive()? => return Err(self.ended(None)),
                None => {}
            }
        }
    }

    /// Returns false at its end.
    fn more_of_the_body(
        &mut self,
        call: &mut Call<RecvBody>,
        body: &mut Vec<u8>,
    ) -> Result<bool, Failure> {
        let ends_with_the_connection = matches!(call.body_mode(), BodyMode::CloseDelimited);
        let (used, made) = call.read(&self.unread, self.buffer)?;
        self.unread.drain(..used);
        body.extend(&self.buffer[..made.min(MOST_KEPT - body.len())]);
        if call.can_proceed() && !ends_with_the_connection {
            Ok(false)
        } else if used > 0 || self.receive()? {
            Ok(true)
        } else if ends_with_the_connection {
            Ok(false)
        } else {
            Err(self.ended(None))
        }
    }

    /// Returns false if the server has closed the connection.
    fn receive(&mut self) -> Result<bool, Failure> {
        loop {
            // PERF: a server that writes a response in two parts would wait 40 ms for a receipt.
            _ = rustix::net::sockopt::set_tcp_quickack(&self.stream, true);
            match self.stream.read(self.buffer) {
                Ok(0) => return Ok(false),
                Err(why) if !is_a_pause(&why) => return Err(self.ended(Some(why))),
                _ if !(self.go_on)() => return Err(Failure::GivenUp),
                Err(_) => {}
                Ok(length) => {
                    self.unread.extend(&self.buffer[..length]);
                    self.has_answered = true;
                    return Ok(true);
                }
            }
        }
    }

    fn ended(&self, why: Option<io::Error>) -> Failure {
        match self.has_answered {
            true => Failure::Broken("the connection ended in the middle of the response".into()),
            false => Failure::Unanswered(why.unwrap_or(io::Error::other("it was closed"))),
        }
    }
}
