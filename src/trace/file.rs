//! A saved trace: a few `key: value` lines, then the trace.

use std::fmt::Write;

use super::Trace;
use super::parse::parse;
use crate::schema::Schema;
use crate::text_file::{all_lines, lines};

const FORMAT: u32 = 1;
/// A comment, since it never changes what the trace does.
const RUNTIME: &str = "# runtime: ";
const RETAINED: &str = "# kind: retained";

/// What a trace was found with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Provenance {
    /// The path, if the model is in a file.
    pub model: Option<String>,
    pub runtime: Option<String>,
    /// Whether it kept too much between calls. Such a trace need not be run to the horizon.
    pub is_retained: bool,
}

/// The text of a saved trace. Without a `format` line it is read as format 1, so that a trace
/// can be pasted from a report.
#[derive(Clone, Debug)]
pub(crate) struct TraceFile<'a> {
    pub provenance: Provenance,
    body: Vec<(usize, &'a str)>,
}

impl<'a> TraceFile<'a> {
    pub fn write(schema: &Schema, trace: &Trace, title: &str, provenance: &Provenance) -> String {
        let mut text = format!("# leakproof: {title}\nformat: {FORMAT}\n");
        if let Some(runtime) = &provenance.runtime {
            _ = writeln!(text, "{RUNTIME}{runtime}");
        }
        if provenance.is_retained {
            _ = writeln!(text, "{RETAINED}");
        }
        if let Some(model) = provenance.model.as_deref() {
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
        let runtime = all_lines(text).find_map(|line| Some(line.strip_prefix(RUNTIME)?.into()));
        let is_retained = all_lines(text).any(|line| line == RETAINED);
        Ok(Self { provenance: Provenance { model, runtime, is_retained }, body: lines.collect() })
    }

    /// Many models are named `model.onnx`, so the whole paths are compared. A trace whose model has
    /// moved may still be this one's.
    pub fn is_of_another_file(&self, ours: &Provenance) -> bool {
        let real = |it: &Provenance| std::fs::canonicalize(it.model.as_ref()?).ok();
        real(ours).zip(real(&self.provenance)).is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// The runtime that it was found on, if that is known not to be this one.
    pub fn other_runtime(&self, ours: &Provenance) -> Option<&str> {
        self.provenance
            .runtime
            .as_deref()
            .filter(|theirs| ours.runtime.as_ref().is_some_and(|ours| ours != theirs))
    }

    pub fn trace(&self, schema: &Schema) -> Result<Trace, String> {
        parse(schema, self.body.iter().copied())
    }
}
