//! A file of HTTP requests, in the `.http` format of editors' REST clients, as a declaration.

mod blocks;
mod handles;
mod reference;
mod target;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use ureq_proto::http::HeaderName;

use crate::schema::sanitise_name;
use crate::text_file;
use blocks::Block;
pub(crate) use reference::{Answers, Part, Reference};
use template::{Argument, Expander};
pub(crate) use template::{Filling, Piece, Template, UUID_START};

type Result<T> = std::result::Result<T, String>;
/// Some text, and the number of its line.
type Line<'a> = (usize, &'a str);

const MOST_REQUESTS: usize = 1000;
pub(crate) const NOT_IN_A_URL: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}').add(b'\\');
/// The client works these out for itself.
const FRAMING: [&str; 3] = ["content-length", "transfer-encoding", "expect"];

#[derive(Debug)]
pub(crate) struct Requests {
    pub all: Vec<Request>,
    /// The files that bodies come from.
    pub files: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct Request {
    pub name: String,
    line: usize,
    pub may_fail: bool,
    pub method: String,
    /// The path and the query.
    pub target: Template,
    /// `Host` is among them.
    pub headers: Vec<(HeaderName, Template)>,
    pub body: Template,
    pub arguments: Vec<Argument>,
    /// The requests whose handles it takes.
    pub inputs: Vec<usize>,
    /// The one among those whose handle it destroys.
    pub destroys: Option<usize>,
    /// What other requests use of its response. If there is anything, it makes a handle.
    pub gives: BTreeSet<Part>,
}

fn at(line: usize, why: &str) -> String {
    format!("line {line}: {why}")
}

/// `stem`, with a number after it if need be.
fn unused_name(stem: &str, is_used: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{stem}_{number}"));
    [stem.to_owned()].into_iter().chain(numbered).find(|it| !is_used(it)).unwrap_or_default()
}

impl Requests {
    pub fn read(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(path);
        let read = text_file::read(path).and_then(|text| Self::parse(&text, folder));
        read.map_err(|why| format!("{} cannot be read: {why}", path.display()))
    }

    /// The files of bodies are looked for from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let (blocks, variables) = blocks::split(text)?;
        if blocks.is_empty() {
            return Err("it holds no request".into());
        } else if let Some(block) = blocks.get(MOST_REQUESTS) {
            return Err(at(block.line(), "a file may hold 1,000 requests"));
        }
        let (names, mut files) = (names(&blocks)?, Vec::new());
        let read = |(block, name): (&Block<'_>, &String)| {
            let expander = Expander::new(&variables, &names);
            Reader { block, expander, folder, files: &mut files }.request(name, &names)
        };
        let mut all = blocks.iter().zip(&names).map(read).collect::<Result<Vec<_>>>()?;
        handles::connect(&mut all)?;
        Ok(Self { all, files })
    }
}

impl Request {
    /// What it is sent with where no trace gives its arguments, as when it destroys a handle.
    pub fn least_arguments(&self) -> Vec<String> {
        self.arguments.iter().map(|it| it.low.to_string()).collect()
    }

    /// Its path and query, with what a URL may not hold encoded, as an editor does.
    pub fn path(&self, filling: &Filling<'_>) -> String {
        let target = self.target.fill(filling);
        let start = if target.starts_with(b"/") { "" } else { "/" };
        format!("{start}{}", percent_encode(&target, NOT_IN_A_URL))
    }
}

/// A request without `@name` is named by its title, or else by its method and path.
fn names(blocks: &[Block<'_>]) -> Result<Vec<String>> {
    let mut names = vec![String::new(); blocks.len()];
    for (position, block) in blocks.iter().enumerate() {
        let Some((line, name)) = block.mark("name") else { continue };
        let name = sanitise_name(name);
        if name.is_empty() || names.contains(&name) {
            return Err(at(line, "each `@name` needs a name that no other request has"));
        }
        names[position] = name;
    }
    for (position, block) in blocks.iter().enumerate().filter(|it| it.1.mark("name").is_none()) {
        let path = block.url[0].1.rsplit("://").next().and_then(|it| it.split('?').next());
        let plain = path.into_iter().flat_map(|it| it.split('/').skip(1));
        let plain = plain.filter(|part| !part.contains("{{"));
        let words: Vec<&str> = match block.title {
            "" => [block.method].into_iter().chain(plain).collect(),
            title => vec![title],
        };
        let words = words.iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric()));
        let stem = Vec::from_iter(words.filter(|it| !it.is_empty()).take(8)).join("_");
        let stem = if stem.is_empty() { block.method } else { &stem }.to_lowercase();
        names[position] = unused_name(&stem, |name| names.iter().any(|it| it == name));
    }
    Ok(names)
}

/// Reads one request.
struct Reader<'a> {
    block: &'a Block<'a>,
    expander: Expander<'a>,
    folder: &'a Path,
    files: &'a mut Vec<PathBuf>,
}

impl Reader<'_> {
    fn request(mut self, name: &str, names: &[String]) -> Result<Request> {
        let (block, line) = (self.block, self.block.line());
        let url = self.template(&block.url)?;
        let (host, target) = target::split(url).map_err(|why| at(line, &why))?;
        let headers = self.headers(host)?;
        let body = self.body()?;
        let destroyed = block.mark("destroys").map(|(line, maker)| {
            let why = format!("`@destroys` needs the name of a request, and `{maker}` is none");
            names.iter().position(|name| name == maker).ok_or_else(|| at(line, &why))
        });
        Ok(Request {
            name: name.into(),
            line,
            may_fail: block.mark("may-fail").or(block.mark("may_fail")).is_some(),
            method: block.method.into(),
            target,
            headers,
            body,
            arguments: self.expander.arguments,
            inputs: Vec::new(),
            destroys: destroyed.transpose()?,
            gives: BTreeSet::new(),
        })
    }

    fn template(&mut self, lines: &[Line<'_>]) -> Result<Template> {
        let mut template = Template::default();
        lines.iter().try_for_each(|line| self.expander.expand(*line, &mut template))?;
        Ok(template)
    }

    /// `host` is the URL's. Without one, the header `Host` says where an editor would send it.
    fn headers(&mut self, host: Option<Template>) -> Result<Vec<(HeaderName, Template)>> {
        let mut headers = Vec::new();
        for &(name, value @ (line, text)) in &self.block.headers {
            let name = HeaderName::try_from(name)
                .ok()
                .filter(|_| !text.contains(|c: char| c.is_control() && c != '\t'))
                .ok_or_else(|| at(line, "this header has a character that none may have"))?;
            let mut value = self.template(&[value])?;
            if name == "host" && host.is_none() {
                value = target::vet_host(value).map_err(|why| at(line, &why))?;
            }
            headers.extend((!FRAMING.contains(&name.as_str())).then_some((name, value)));
        }
        if !headers.iter().any(|(name, _)| name == "host") {
            let usual = Template(vec![Piece::Text("127.0.0.1:".into()), Piece::Port]);
            headers.insert(0, (HeaderName::from_static("host"), host.unwrap_or(usual)));
        }
        Ok(headers)
    }

    fn body(&mut self) -> Result<Template> {
        let (kind, mut body) = (self.block.content_type().unwrap_or_default(), Template::default());
        let is_multipart = kind.starts_with("multipart/");
        let is_form = kind.starts_with("application/x-www-form-urlencoded");
        let end = if is_multipart { "\r\n" } else { "\n" };
        for (position, &(line, text)) in self.block.body.iter().enumerate() {
            if position > 0 && !is_form {
                body.push_text(end.as_bytes());
            }
            if let Some(path) = text.strip_prefix("< ") {
                body.push_text(
                    &self.file((line, path), |path| fs::read(path).map_err(|it| it.to_string()))?,
                );
            } else if let Some(path) = text.strip_prefix("<@ ") {
                let text = self.file((line, path), text_file::read)?;
                self.expander.expand((line, &text), &mut body)?;
            } else {
                self.expander
                    .expand((line, if is_form { text.trim() } else { text }), &mut body)?;
            }
        }
        if is_multipart || kind.contains("ndjson") {
            body.push_text(end.as_bytes());
        }
        Ok(body)
    }

    fn file<T>(&mut self, (line, path): Line<'_>, read: fn(&Path) -> Result<T>) -> Result<T> {
        let path = self.folder.join(path.trim());
        let refuse = |why: String| at(line, &format!("{} cannot be read: {why}", path.display()));
        let file = fs::metadata(&path).map_err(|why| refuse(why.to_string()))?;
        if !file.is_file() {
            return Err(refuse("it is not a regular file".into()));
        }
        self.expander.make_room(line, file.len() as usize)?;
        self.files.push(path.clone());
        read(&path).map_err(refuse)
    }
}
