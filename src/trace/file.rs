//! A saved trace: a few `key: value` lines, then the trace.

use std::fmt::Write;

use super::Trace;
use super::parse::parse;
use crate::api::Schema;
use crate::text_file::lines;

const FORMAT: u32 = 1;

/// The text of a saved trace. Without a `format` line it is read as format 1, so that a trace
/// can be pasted from a report.
#[derive(Clone, Debug)]
pub(crate) struct TraceFile<'a> {
    /// The model that the trace was found with.
    pub model: Option<String>,
    body: Vec<(usize, &'a str)>,
}

impl<'a> TraceFile<'a> {
    pub fn write(schema: &Schema, trace: &Trace, title: &str, model: Option<&str>) -> String {
        let mut text = format!("# leakproof: {title}\nformat: {FORMAT}\n");
        if let Some(model) = model {
            _ = writeln!(text, "model: {}", serde_json::Value::from(model));
        }
        format!("{text}\n{}", trace.print(schema))
    }

    pub fn read(text: &'a str) -> Result<Self, String> {
        let mut lines = lines(text).peekable();
        let mut model = None;
        while let Some(&(number, line)) = lines.peek() {
            match line.split_once(':').map(|(key, value)| (key.trim(), value.trim())) {
                Some((_, value)) if value.starts_with(':') => break,
                Some(("format", value)) => match value.parse::<u32>() {
                    Ok(FORMAT) => {}
                    Ok(newer) if newer > FORMAT => {
                        return Err(format!(
                            "line {number}: it has format {newer}, and this leakproof reads \
                             format {FORMAT}: upgrade leakproof"
                        ));
                    }
                    _ => return Err(format!("line {number}: expected `format: {FORMAT}`")),
                },
                Some(("model", value)) => {
                    model = Some(serde_json::from_str(value).unwrap_or_else(|_| value.to_owned()));
                }
                _ => break,
            }
            lines.next();
        }
        Ok(Self { model, body: lines.collect() })
    }

    pub fn trace(&self, schema: &Schema) -> Result<Trace, String> {
        parse(schema, self.body.iter().copied())
    }
}
