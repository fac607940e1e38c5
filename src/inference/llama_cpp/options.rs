//! llama.cpp's settings, under the names of the fields that hold them.

use super::ffi::{ContextParams, ModelParams};
use crate::inference::Result;

#[derive(Clone, Copy, Debug)]
enum Values {
    Between(i32, i32),
    Named(&'static [(&'static str, i32)]),
}

const SWITCH: Values = Values::Named(&[("true", 1), ("false", 0), ("1", 1), ("0", 0)]);
const TOKENS: Values = Values::Between(1, 1 << 24);
const THREADS: Values = Values::Between(1, 512);
const ATTENTION: Values = Values::Named(&[("auto", -1), ("disabled", 0), ("enabled", 1)]);
const CACHE_TYPE: Values = Values::Named(&[("f32", 0), ("f16", 1), ("q4_0", 2), ("q8_0", 8)]);

type Setter = fn(&mut ModelParams, &mut ContextParams, i32);

const FIELDS: [(&str, Values, Setter); 13] = [
    ("n_ctx", Values::Between(0, 1 << 24), |_, context, to| context.n_ctx = to as u32),
    ("n_batch", TOKENS, |_, context, to| context.n_batch = to as u32),
    ("n_ubatch", TOKENS, |_, context, to| context.n_ubatch = to as u32),
    ("n_threads", THREADS, |_, context, to| context.n_threads = to as u32),
    ("n_threads_batch", THREADS, |_, context, to| context.n_threads_batch = to as u32),
    ("flash_attn_type", ATTENTION, |_, context, to| context.flash_attn_type = to),
    ("type_k", CACHE_TYPE, |_, context, to| context.type_k = to),
    ("type_v", CACHE_TYPE, |_, context, to| context.type_v = to),
    ("swa_full", SWITCH, |_, context, to| context.swa_full = to as u8),
    ("use_mmap", SWITCH, |model, _, to| model.use_mmap = to as u8),
    ("use_mlock", SWITCH, |model, _, to| model.use_mlock = to as u8),
    ("use_extra_bufts", SWITCH, |model, _, to| model.use_extra_bufts = to as u8),
    ("check_tensors", SWITCH, |model, _, to| model.check_tensors = to as u8),
];

/// Changes to llama.cpp's defaults, in the order that they were given.
#[derive(Clone, Debug, Default)]
pub struct Options(Vec<(Setter, i32)>);

impl Options {
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (_, values, setter) = FIELDS.iter().find(|field| field.0 == key).ok_or_else(|| {
            format!("llama.cpp has no option `{key}`; it has {}", FIELDS.map(|it| it.0).join(", "))
        })?;
        let number = match *values {
            Values::Between(low, high) => {
                let number = value.parse().ok().filter(|number| (low..=high).contains(number));
                number.ok_or_else(|| format!("a number from {low} to {high}"))
            }
            Values::Named(names) => {
                let found = names.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
                let all = || names.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
                found.map(|(_, number)| *number).ok_or_else(|| format!("one of {}", all()))
            }
        };
        self.0.push((*setter, number.map_err(|it| format!("`{key}` is {it}, not `{value}`"))?));
        Ok(())
    }

    /// Turns llama.cpp's defaults into these settings, on the CPU, and with one thread unless told.
    pub fn apply(&self, model: &mut ModelParams, context: &mut ContextParams) {
        static NO_DEVICES: [usize; 1] = [0];
        (model.devices, model.n_gpu_layers) = (NO_DEVICES.as_ptr(), 0);
        (context.n_threads, context.n_threads_batch) = (1, 1);
        self.0.iter().for_each(|(setter, number)| setter(model, context, *number));
    }
}
