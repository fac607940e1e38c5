//! Cuts a request file into its requests, each with its lines sorted by what they are.
//!
//! The parsers that exist as crates lose the line numbers, which every message here needs.

use std::collections::HashMap;

use super::{Line, Result, at};

const METHODS: [&str; 8] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE"];

/// One request, as it was typed.
#[derive(Default)]
pub(super) struct Block<'a> {
    /// The words after `###`.
    pub title: &'a str,
    /// The comments that begin with `@`, each as its first word and the rest.
    pub marks: Vec<(&'a str, Line<'a>)>,
    pub method: &'a str,
    /// The URL, and the lines that go on with its query.
    pub url: Vec<Line<'a>>,
    pub headers: Vec<(&'a str, Line<'a>)>,
    pub body: Vec<Line<'a>>,
    is_in_body: bool,
}

/// The value of each `@name = value`.
pub(super) type Variables<'a> = HashMap<&'a str, Line<'a>>;

pub(super) fn split(text: &str) -> Result<(Vec<Block<'_>>, Variables<'_>)> {
    let (mut blocks, mut block, mut variables) = (Vec::new(), Block::default(), Variables::new());
    for line in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        match line.1.trim_start().strip_prefix("###") {
            Some(title) => {
                let next =
                    Block { title: title.trim_matches(['#', ' ', '\t']), ..Block::default() };
                blocks.push(std::mem::replace(&mut block, next));
            }
            None => block.add(line, &mut variables)?,
        }
    }
    blocks.push(block);
    blocks.retain(|block| !block.url.is_empty());
    for block in &mut blocks {
        let is_filled = |line: &Line<'_>| !line.1.trim().is_empty();
        block.body.truncate(block.body.iter().rposition(is_filled).map_or(0, |last| last + 1));
        block.body.drain(..block.body.iter().position(is_filled).unwrap_or(0));
    }
    Ok((blocks, variables))
}

impl<'a> Block<'a> {
    pub fn line(&self) -> usize {
        self.url[0].0
    }

    pub fn mark(&self, name: &str) -> Option<Line<'a>> {
        self.marks.iter().find(|mark| mark.0 == name).map(|mark| mark.1)
    }

    fn add(&mut self, (number, raw): Line<'a>, variables: &mut Variables<'a>) -> Result<()> {
        let text = raw.trim();
        if let Some(comment) = text.strip_prefix('#').or(text.strip_prefix("//")) {
            if let Some(mark) = comment.trim_start_matches(['#', '/', ' ', '\t']).strip_prefix('@')
            {
                let (name, rest) = mark.split_once([' ', '\t', '=']).unwrap_or((mark, ""));
                self.marks.push((name, (number, rest.trim_start_matches([' ', '\t', '=']))));
            }
        } else if is_script(text) {
            return Err(at(
                number,
                "scripts are not run; to use a response, write `{{NAME.response.body.$.FIELD}}`",
            ));
        } else if text.starts_with(">> ") || text.starts_with(">>! ") || text.starts_with("<> ") {
            // These say where an editor keeps the responses.
        } else if self.url.is_empty() {
            self.add_before_the_url((number, text), variables)?;
        } else if split_method(text).is_some_and(|(_, url)| starts_like_a_url(url))
            && !self.has_plain_text()
        {
            return Err(at(number, "a new request needs a line with `###` before it"));
        } else if self.is_in_body {
            self.body.push((number, raw));
        } else if text.is_empty() {
            self.is_in_body = true;
        } else if self.headers.is_empty() && text.starts_with(['?', '&', '/']) {
            self.url.push((number, without_version(text)));
        } else {
            let is_name =
                |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
            let header = text.split_once(':').filter(|(name, _)| is_name(name.trim_end()));
            let why =
                "expected a header such as `Name: value`; a body needs an empty line before it";
            let (name, value) = header.ok_or_else(|| at(number, why))?;
            self.headers.push((name.trim_end(), (number, value.trim())));
        }
        Ok(())
    }

    fn add_before_the_url(
        &mut self,
        (number, text): Line<'a>,
        variables: &mut Variables<'a>,
    ) -> Result<()> {
        if let Some(definition) = text.strip_prefix('@') {
            let why = "expected a variable such as `@name = value`";
            let (name, value) = definition.split_once('=').ok_or_else(|| at(number, why))?;
            variables.insert(name.trim(), (number, value.trim()));
        } else if !text.is_empty() {
            let bare = || starts_like_a_url(text).then_some(("GET", text));
            let why = "expected a request such as `GET http://127.0.0.1:{{port}}/health`";
            let (method, url) = split_method(text).or_else(bare).ok_or_else(|| at(number, why))?;
            self.method = method;
            self.url.push((number, without_version(url)));
        }
        Ok(())
    }

    /// Whether a line of its body may well read like a request.
    fn has_plain_text(&self) -> bool {
        let is_text = |value: &str| value.starts_with("text/") || value.starts_with("multipart/");
        self.is_in_body && self.content_type().is_some_and(|it| is_text(&it))
    }

    pub fn content_type(&self) -> Option<String> {
        let header = self.headers.iter().find(|it| it.0.eq_ignore_ascii_case("content-type"));
        header.map(|(_, (_, value))| value.to_ascii_lowercase())
    }
}

fn is_script(text: &str) -> bool {
    let rest = text.strip_prefix(['>', '<']).map(str::trim_start);
    rest.is_some_and(|it| it.starts_with("{%") || text.starts_with("> ") && it.ends_with(".js"))
}

fn split_method(text: &str) -> Option<(&'static str, &str)> {
    let (word, rest) = text.split_once(char::is_whitespace)?;
    Some((METHODS.into_iter().find(|it| it.eq_ignore_ascii_case(word))?, rest.trim_start()))
}

fn starts_like_a_url(text: &str) -> bool {
    ["http://", "https://", "{{", "/", "localhost", "127."].iter().any(|it| text.starts_with(it))
}

fn without_version(url: &str) -> &str {
    url.rsplit_once(" HTTP/").map_or(url, |(url, _)| url.trim_end())
}
