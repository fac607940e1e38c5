//! Where a request goes. It may go to the server that was started, and nowhere else.

use super::Result;
use super::template::{Piece, Template};

const THIS_MACHINE: [&str; 4] = ["127.0.0.1", "localhost", "[::1]", "0.0.0.0"];

/// Cuts a URL in two: its host with the port, and what follows them. A URL that is only a path has no
/// host.
pub(super) fn split(Template(mut pieces): Template) -> Result<(Option<Template>, Template)> {
    let Some(Piece::Text(start)) = pieces.first_mut() else { return Err(elsewhere("a variable")) };
    if start.starts_with(b"/") {
        return Ok((None, Template(pieces)));
    }
    let text = String::from_utf8_lossy(start).into_owned();
    *start = match text.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '?'])) {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest.into(),
        Some((scheme, rest)) if !is_this_machine(rest.split([':', '/']).next().unwrap_or(rest)) => {
            return Err(elsewhere(&format!("{scheme}://{}", authority(rest))));
        }
        Some((scheme, _)) => {
            return Err(format!("only plain `http` is spoken, and not `{scheme}`"));
        }
        None => text.into(),
    };
    let rest = pieces.split_off(pieces.len().min(2));
    let host = vet_host(Template(pieces))?;
    match rest.first() {
        Some(Piece::Text(more)) if !more.starts_with(b"/") && !more.starts_with(b"?") => {
            Err(elsewhere(&format!("{{{{port}}}}{}", authority(&String::from_utf8_lossy(more)))))
        }
        Some(Piece::Text(_) | Piece::Answer(_)) | None => Ok((Some(host), Template(rest))),
        Some(_) => Err(elsewhere("another port")),
    }
}

/// Lets a host and a port pass if they are the server's.
pub(super) fn vet_host(host: Template) -> Result<Template> {
    let Some(Piece::Text(start)) = host.0.first() else { return Err(elsewhere("a variable")) };
    let start = String::from_utf8_lossy(start);
    match (&host.0[1..], start.strip_suffix(':')) {
        ([Piece::Port], Some(name)) if is_this_machine(name) => Ok(host),
        _ => Err(elsewhere(authority(&start).trim_end_matches(':'))),
    }
}

fn is_this_machine(name: &str) -> bool {
    THIS_MACHINE.iter().any(|it| it.eq_ignore_ascii_case(name))
}

fn authority(url: &str) -> &str {
    url.split(['/', '?']).next().unwrap_or(url)
}

fn elsewhere(place: &str) -> String {
    format!(
        "this request would go to {place}, but requests go only to the server that is started: \
         begin it with `http://127.0.0.1:{{{{port}}}}`"
    )
}
