//! A trace from its text.

use std::collections::HashMap;

use super::print::{REPEAT, repeat_apart};
use super::{Call, HandleId, HangUp, Input, Step, Trace};
use crate::schema::{Param, Schema};

const MOST_STEPS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Setup,
    Loop,
    End,
}

/// An error names its line.
pub(super) fn parse<'a>(
    schema: &Schema,
    lines: impl Iterator<Item = (usize, &'a str)>,
) -> Result<Trace, String> {
    let mut trace = Trace::default();
    let mut parser = Parser { schema, names: HashMap::new() };
    let (mut place, mut last, mut numbers) = (Place::Setup, 0, Vec::new());
    for (number, line) in lines {
        last = number;
        let at_line = |why: &str| format!("line {number}: {why}");
        let is = |words: &str| squeeze(line) == squeeze(words);
        match place {
            Place::End => return Err(at_line("nothing may follow the loop")),
            Place::Setup if is(REPEAT) || is(repeat_apart(schema)) => {
                (place, trace.new_thread) = (Place::Loop, is(repeat_apart(schema)));
            }
            Place::Loop if is("}") => place = Place::End,
            _ if let Some(moment) = HangUp::ALL.into_iter().find(|it| is(it.words())) => {
                let first = if place == Place::Loop { trace.setup_len } else { 0 };
                match trace.steps[first..].last_mut() {
                    Some(Step::Call(call)) if call.hang_up.is_none() => call.hang_up = Some(moment),
                    _ => return Err(at_line("`hang up` must follow a call")),
                }
            }
            _ if trace.steps.len() == MOST_STEPS => {
                return Err(at_line(&format!("a trace may have at most {MOST_STEPS} steps")));
            }
            Place::Setup | Place::Loop => {
                trace.steps.push(parser.step(line).map_err(|why| at_line(&why))?);
                trace.setup_len += usize::from(place == Place::Setup);
                numbers.push(number);
            }
        }
    }
    if place == Place::Loop {
        return Err(format!("line {last}: the loop is not closed with `}}`"));
    }
    if trace.steps.is_empty() {
        return Err("it holds no step".into());
    }
    trace.validate(schema).map_err(|(step, rule)| format!("line {}: {rule}", numbers[step]))?;
    Ok(trace.canonical())
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

struct Parser<'a> {
    schema: &'a Schema,
    names: HashMap<&'a str, HandleId>,
}

impl<'a> Parser<'a> {
    fn step(&mut self, line: &'a str) -> Result<Step, String> {
        let Some((head, inputs)) = line.strip_suffix(')').and_then(|rest| rest.split_once('('))
        else {
            return match line.split_once(char::is_whitespace) {
                Some(("drop", name)) => Ok(Step::Drop(self.handle(name.trim())?)),
                _ => Err(format!("expected a call, `drop` or `repeat {{`, not {}", quote(line))),
            };
        };
        let (target, name) = match head.split_once('=') {
            Some((target, name)) => (Some(target.trim()), name.trim()),
            None => (None, head.trim()),
        };
        let operations = &self.schema.operations;
        let operation =
            operations.iter().position(|known| known.name == name).ok_or_else(|| {
                let known: Vec<&str> = operations.iter().map(|known| known.name.as_str()).collect();
                format!("there is no operation {}; there are {}", quote(name), known.join(", "))
            })?;
        let (params, inputs) = (&operations[operation].params, split_inputs(inputs));
        let inputs = with_usual_sizes(params, &inputs);
        if inputs.len() != params.len() {
            return Err(format!("`{name}` takes {} inputs, not {}", params.len(), inputs.len()));
        }
        let inputs = params.iter().zip(inputs).map(|(param, text)| self.input(param, &text));
        let inputs = inputs.collect::<Result<_, _>>()?;
        let targets = target.into_iter().flat_map(|names| names.split(','));
        let makes = targets.map(|name| self.define(name.trim())).collect::<Result<_, _>>()?;
        Ok(Step::Call(Call { operation, inputs, makes, hang_up: None }))
    }

    fn input(&self, param: &Param, text: &str) -> Result<Input, String> {
        let Param::Value { name, domain } = param else {
            return self.handle(text).map(Input::Handle);
        };
        let value = text.strip_prefix(name.as_str()).and_then(|t| t.trim_start().strip_prefix(':'));
        match value.map(str::trim) {
            None => Err(format!("expected `{name}: VALUE`, not {}", quote(text))),
            Some("any") => Ok(Input::Any),
            Some(value) => match domain.read(value) {
                Ok(()) => Ok(Input::Value(value.to_owned())),
                Err(why) => Err(format!("{} is no value for `{name}`: {why}", quote(value))),
            },
        }
    }

    fn handle(&self, name: &str) -> Result<HandleId, String> {
        let handle = self.names.get(name).copied();
        handle.ok_or_else(|| format!("no earlier step makes the handle {}", quote(name)))
    }

    fn define(&mut self, name: &'a str) -> Result<HandleId, String> {
        let handle = self.names.len() as HandleId;
        match self.names.insert(name, handle) {
            None => Ok(handle),
            Some(_) => Err(format!("the handle {} is made twice", quote(name))),
        }
    }
}

/// Puts in each size that was left out, and has a usual value.
fn with_usual_sizes(params: &[Param], inputs: &[&str]) -> Vec<String> {
    let mut all: Vec<String> = inputs.iter().map(|text| (*text).to_owned()).collect();
    for (at, param) in params.iter().enumerate() {
        if let Param::Value { name, domain } = param
            && let Some(size) = domain.sizes().and_then(|sizes| sizes.usual)
            && !inputs.iter().any(|text| text.split(':').next().map(str::trim) == Some(name))
        {
            all.insert(at.min(all.len()), format!("{name}: {size}"));
        }
    }
    all
}

/// Text from the file, short and printable.
fn quote(text: &str) -> String {
    let shown = text.chars().take(60).map(|c| if c.is_control() { '?' } else { c });
    format!("`{}`", shown.collect::<String>())
}

/// Splits at the commas that are outside brackets and quotes.
fn split_inputs(text: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut depth, mut quote, mut is_escaped) = (0usize, None, false);
    for (at, c) in text.char_indices() {
        match (quote, c) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            (None, ',') if depth == 0 => {
                parts.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.extend(Some(text[start..].trim()).filter(|last| !last.is_empty()));
    parts
}
