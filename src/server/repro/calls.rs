//! A trace as lines of a shell script, with a `curl` call for each request.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_encode;
use ureq_proto::http::HeaderName;

use crate::render::shell_word;
use crate::requests::{NOT_IN_A_URL, Part, Piece, Reference, Requests, Template, UUID_START};
use crate::trace::{Call, HandleId, HangUp, Input, Step};

/// A longer text goes into a file.
const LONGEST_INLINE: usize = 4096;

/// For each part of a response, the shell's word for it.
type Words = BTreeMap<Reference, String>;

/// The shell's words for what one call puts into its templates.
struct Filling {
    arguments: Vec<String>,
    answers: Words,
}

pub(super) struct Calls<'a> {
    requests: &'a Requests,
    call_timeout: Duration,
    /// Whether a request that gets no response ends the script.
    shows_a_fault: bool,
    /// The request whose error status does.
    exhausted: Option<&'a str>,
    handles: BTreeMap<HandleId, (usize, Words)>,
    /// What the script reads as `part-0` and so on.
    pub files: Vec<Vec<u8>>,
}

impl<'a> Calls<'a> {
    pub fn new(
        requests: &'a Requests,
        call_timeout: Duration,
        (shows_a_fault, exhausted): (bool, Option<&'a str>),
    ) -> Self {
        let (handles, files) = Default::default();
        Self { requests, call_timeout, shows_a_fault, exhausted, handles, files }
    }

    pub fn steps(&mut self, steps: &[Step]) -> Vec<String> {
        let lines = steps.iter().flat_map(|step| match step {
            Step::Drop(handle) => Vec::from_iter(self.destroy(*handle)),
            Step::Call(call) => self.call(call),
        });
        lines.collect()
    }

    /// `None` if it is gone already, or if no request destroys it.
    pub fn destroy(&mut self, handle: HandleId) -> Option<String> {
        let (maker, answers) = self.handles.remove(&handle)?;
        let destructor = self.requests.destructor_of(maker)?;
        let arguments = self.requests.all[destructor].least_arguments();
        Some(self.request(destructor, &Filling { arguments, answers }, None))
    }

    fn call(&mut self, call: &Call) -> Vec<String> {
        let request = &self.requests.all[call.operation];
        let (handles, values) = call.inputs.split_at(request.inputs.len());
        let mut answers = Words::new();
        for (input, maker) in handles.iter().zip(&request.inputs) {
            let Input::Handle(handle) = input else { continue };
            answers.extend(self.handles.get(handle).into_iter().flat_map(|it| it.1.clone()));
            if request.destroys == Some(*maker) {
                self.handles.remove(handle);
            }
        }
        let arguments = values.iter().zip(&request.arguments).map(|(value, range)| match value {
            Input::Value(text) => shell_word(text),
            _ => {
                let count = range.high.abs_diff(range.low).min(1 << 62) + 1;
                format!("$(({} + lap_number % {count}))", range.low)
            }
        });
        let mut filling = Filling { arguments: arguments.collect(), answers };
        let mut lines = vec![self.request(call.operation, &filling, call.hang_up)];
        for &handle in &call.makes {
            for (number, part) in request.gives.iter().enumerate() {
                let name = format!("answer_{handle}_{number}");
                lines.push(format!("{name}=$({})", extraction(part)));
                let reference = Reference { request: call.operation, part: part.clone() };
                filling.answers.insert(reference, format!("\"${name}\""));
            }
            self.handles.insert(handle, (call.operation, filling.answers.clone()));
        }
        lines
    }

    fn request(&mut self, position: usize, filling: &Filling, hang_up: Option<HangUp>) -> String {
        let request = &self.requests.all[position];
        let encoded = |text: &[u8]| shell_word(&percent_encode(text, NOT_IN_A_URL).to_string());
        let (path, method) = (word(&request.target, filling, encoded), &request.method);
        let has_body = !request.body.0.is_empty();
        if hang_up == Some(HangUp::Sending) && !has_body {
            return format!(
                "printf '%s %s HTTP/1.1\\r\\n' {method} {path} | \
                 curl --disable --silent --noproxy '*' --max-time 0.02 \"telnet://localhost:$PORT\""
            );
        }
        let mut words = vec![format!("send {path}")];
        words.push(if method == "HEAD" { "--head".into() } else { format!("--request {method}") });
        // curl names the server by itself.
        let is_needed = |(name, value): &&(HeaderName, Template)| {
            name != "host" || !value.0.contains(&Piece::Port)
        };
        for (name, value) in request.headers.iter().filter(is_needed) {
            let start = shell_word(&format!("{name}: "));
            words.push(format!("--header {start}{}", word(value, filling, quoted)));
        }
        if has_body || matches!(&**method, "POST" | "PUT" | "PATCH") {
            let is_typed = request.headers.iter().any(|(name, _)| name == "content-type");
            words.extend((!is_typed).then(|| "--header Content-Type:".into()));
            words.push(self.body(&request.body, filling));
        }
        let output = "--output \"$work/body\"";
        words.push(match hang_up {
            // The first write fails, and curl gives up.
            Some(HangUp::Reading) => "--no-buffer --output /dev/full".into(),
            Some(HangUp::Waiting) => format!("--max-time 0.003 {output}"),
            Some(HangUp::Sending) => {
                let promised = request.body.len() * 2;
                format!("--header 'Content-Length: {promised}' --max-time 0.02 {output}")
            }
            None => {
                let limit = self.call_timeout.as_secs_f64();
                format!("--max-time {limit} --dump-header \"$work/head\" {output}")
            }
        });
        let message = |what: &str| shell_word(&format!("{} {what}", request.name));
        if hang_up.is_none() && self.exhausted == Some(&request.name) {
            words.push(format!("--fail || stop 1 {}", message("has failed")));
        } else if hang_up.is_none() && self.shows_a_fault {
            words.push(format!("|| stop 1 {}", message("got no response")));
        }
        words.join(" ")
    }

    fn body(&mut self, body: &Template, filling: &Filling) -> String {
        let is_plain = |piece: &Piece| match piece {
            Piece::Text(text) => {
                text.len() <= LONGEST_INLINE
                    && str::from_utf8(text).is_ok_and(|it| !it.contains('\0'))
            }
            _ => true,
        };
        if body.0.iter().all(is_plain) {
            return format!("--data-raw {}", word(body, filling, quoted));
        }
        let commands = body.0.iter().map(|piece| match piece {
            Piece::Text(bytes) => {
                self.files.push(bytes.clone());
                format!("cat \"$here/part-{}\"", self.files.len() - 1)
            }
            other => format!("printf %s {}", word(&Template(vec![other.clone()]), filling, quoted)),
        });
        format!("--data-binary @- < <({})", Vec::from_iter(commands).join("; "))
    }
}

fn quoted(text: &[u8]) -> String {
    shell_word(&String::from_utf8_lossy(text))
}

/// A template as one word of the shell's. `literal` makes a word of its text.
fn word(template: &Template, filling: &Filling, literal: impl Fn(&[u8]) -> String) -> String {
    let pieces = template.0.iter().map(|piece| match piece {
        Piece::Text(text) => literal(text),
        Piece::Port => "\"$PORT\"".into(),
        Piece::Number(at) => filling.arguments[*at].clone(),
        Piece::Uuid(at) => format!("{UUID_START}\"$(printf %012d {})\"", filling.arguments[*at]),
        Piece::Answer(reference) => filling.answers.get(reference).cloned().unwrap_or_default(),
        Piece::Environment(name) => format!("\"$(printenv -- {})\"", shell_word(name)),
        Piece::UnixTime => "\"$(date +%s)\"".into(),
        Piece::IsoTime => "\"$(date -u +%FT%TZ)\"".into(),
    });
    Some(pieces.collect::<String>()).filter(|it| !it.is_empty()).unwrap_or("''".into())
}

/// The command that prints a part of the last response.
fn extraction(part: &Part) -> String {
    match part {
        Part::Header(name) => format!("header {}", shell_word(name)),
        Part::Body => "cat \"$work/body\"".into(),
        Part::Field(steps) => {
            steps.iter().fold("field".into(), |all, it| all + " " + &shell_word(it))
        }
    }
}
