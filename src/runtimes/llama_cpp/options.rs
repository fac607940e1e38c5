//! llama.cpp's settings, under the names of the fields that hold them.

use super::layout::{Layout, Params};
use crate::models::Result;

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

const FIELDS: [(&str, Values); 13] = [
    ("n_ctx", Values::Between(0, 1 << 24)),
    ("n_batch", TOKENS),
    ("n_ubatch", TOKENS),
    ("n_threads", THREADS),
    ("n_threads_batch", THREADS),
    ("flash_attn_type", ATTENTION),
    ("type_k", CACHE_TYPE),
    ("type_v", CACHE_TYPE),
    ("swa_full", SWITCH),
    ("use_mmap", SWITCH),
    ("use_mlock", SWITCH),
    ("use_extra_bufts", SWITCH),
    ("check_tensors", SWITCH),
];

/// Changes to llama.cpp's defaults, in the order that they were given.
#[derive(Clone, Debug, Default)]
pub struct Options(Vec<(&'static str, i32)>);

impl Options {
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (name, values) = FIELDS.iter().find(|field| field.0 == key).ok_or_else(|| {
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
        self.0.push((name, number.map_err(|it| format!("`{key}` is {it}, not `{value}`"))?));
        Ok(())
    }

    /// The fields to set in llama.cpp's defaults: no GPU, and one thread unless told.
    fn fields(&self) -> impl Iterator<Item = (&'static str, i32)> {
        let ours = [("n_gpu_layers", 0), ("n_threads", 1), ("n_threads_batch", 1)];
        // Newer builds have these two switches as the bits of one field.
        let given = |name| self.0.iter().rfind(|it| it.0 == name).map(|it| it.1);
        let (maps, locks) = (given("use_mmap"), given("use_mlock"));
        let mode = maps.or(locks).map(|_| maps.unwrap_or(1) | locks.unwrap_or(0) << 1);
        ours.into_iter().chain(self.0.iter().copied()).chain(mode.map(|it| ("load_mode", it)))
    }

    /// Turns llama.cpp's defaults into these settings, on the CPU.
    pub fn apply(&self, layout: Layout, params: &mut Params) {
        static NO_DEVICES: [usize; 1] = [0];
        layout.set(params, "devices", NO_DEVICES.as_ptr().expose_provenance() as i64);
        self.fields().for_each(|(name, number)| layout.set(params, name, number.into()));
    }

    /// The same settings, as statements for a repro.
    pub fn in_c(&self) -> Vec<String> {
        self.fields().map(|(name, number)| format!("set_field(\"{name}\", {number});")).collect()
    }
}
