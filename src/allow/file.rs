//! Allow files: leakproof's own TOML, and LeakSanitizer's suppressions.

use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::{Allowance, Rule};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Header {
    format: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: Option<u32>,
    #[serde(default)]
    allow: Vec<Spanned<Entry>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    frame: Option<String>,
    library: Option<String>,
    operation: Option<String>,
    reason: String,
    max_per_lap: Option<f64>,
}

impl From<Entry> for Allowance {
    fn from(Entry { frame, library, operation, reason, max_per_lap }: Entry) -> Self {
        let rules =
            [frame.map(Rule::Frame), library.map(Rule::Library), operation.map(Rule::Operation)];
        Self { rules: rules.into_iter().flatten().collect(), reason, max_per_lap }
    }
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<Allowance>, String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let read = crate::text_file::read(path).and_then(|text| parse(&text, &name));
    read.map_err(|why| format!("the allow file {} cannot be read: {why}", path.display()))
}

fn parse(text: &str, name: &str) -> Result<Vec<Allowance>, String> {
    let is_suppression = |(_, line): (usize, &str)| {
        line.split_once(':')
            .is_some_and(|(kind, _)| kind.chars().all(|c| c.is_ascii_lowercase() || c == '_'))
    };
    if crate::text_file::lines(text).next().is_some_and(is_suppression) {
        return parse_suppressions(text, name);
    }
    let at_line = |offset: usize, why: &str| {
        let line = crate::text_file::line_at(text, offset);
        format!("line {line}: {}", why.trim().replace('\n', ": "))
    };
    let explain = |error: toml::de::Error| {
        at_line(error.span().map_or(0, |span| span.start), error.message())
    };
    match toml::from_str::<Header>(text).map_err(explain)?.format {
        None | Some(FORMAT) => {}
        Some(0) => return Err(format!("expected `format = {FORMAT}`")),
        Some(newer) => {
            return Err(format!(
                "it has format {newer}, and this leakproof reads format {FORMAT}: upgrade leakproof"
            ));
        }
    }
    let allowance = |entry: Spanned<Entry>| {
        let start = entry.span().start;
        let allowance = Allowance::from(entry.into_inner());
        allowance.validate().map(|()| allowance).map_err(|why| at_line(start, &why))
    };
    toml::from_str::<File>(text).map_err(explain)?.allow.into_iter().map(allowance).collect()
}

/// Lines for other sanitizers, such as `race:`, often share the file and are passed over.
fn parse_suppressions(text: &str, name: &str) -> Result<Vec<Allowance>, String> {
    let mut allowances = Vec::new();
    for (number, line) in crate::text_file::lines(text) {
        match line.split_once(':').map(|(kind, pattern)| (kind, pattern.trim())) {
            Some(("leak", pattern)) if !pattern.is_empty() => {
                let reason = format!("suppressed in {name}, line {number}");
                allowances.push(Allowance::new(vec![Rule::Anywhere(pattern.to_owned())], &reason));
            }
            Some((kind, _)) if kind != "leak" => {}
            _ => return Err(format!("line {number}: expected `leak:PATTERN`")),
        }
    }
    Ok(allowances)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_still_opens() {
        let mut both = Allowance::library("libengine.so", "the log of a plugin");
        both.rules.push(Rule::Operation("run".into()));
        let expected =
            [Allowance::frame("Cache::insert", "reported upstream").max_per_lap(64.0), both];
        let text = include_str!("../../tests/formats/allow-1.toml");
        assert_eq!(parse(text, "").unwrap(), expected);
        assert_eq!(parse(&text.replace('\n', " \r\n"), "").unwrap(), expected);
    }

    #[test]
    fn suppressions_are_read() {
        let read = parse("# known\r\n\r\nleak:lib*.so \r\nrace:other\nleak:^a::b$\n", "lsan.supp")
            .unwrap();
        let read: Vec<String> = read.iter().map(|a| format!("{a}: {}", a.reason)).collect();
        assert_eq!(
            read,
            [
                "pattern `lib*.so`: suppressed in lsan.supp, line 3",
                "pattern `^a::b$`: suppressed in lsan.supp, line 5"
            ]
        );
    }

    #[test]
    fn mistakes_name_their_line() {
        for (text, expected) in [
            ("format = 1\n[[allow]]\nframe = 'a'\n", "line 2: missing field `reason`"),
            (
                "[[allow]]\nframe = 'a'\nreason = ' '",
                "line 1: the allowance for frame `a` needs a reason",
            ),
            ("\n[[allow]]\nreason = 'r'", "line 2: an allowance needs a `frame`"),
            ("[[allow]]\nframe = ''\nreason = 'r'", "line 1: an allowance has an empty pattern"),
            ("[[allow]]\nframes = 'a'", "line 2: unknown field `frames`"),
            ("[[allow]]\nframe = 'a'\nreason = 'r'\nmax_per_lap = -1", "line 1: the allowance for"),
            ("format = 2\nother = 1", "it has format 2"),
            ("leak:a\nleak:\n", "line 2: expected `leak:PATTERN`"),
            ("[[allow", "line 1: "),
        ] {
            let error = parse(text, "").unwrap_err();
            assert!(error.starts_with(expected), "{text:?} gave {error}");
        }
    }
}
