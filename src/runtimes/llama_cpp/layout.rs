//! Where the fields of llama.cpp's parameters lie, in each release that is supported.
//!
//! No function gives the layout of a struct. But a field that is added or removed moves the fields
//! after it, so a build has a layout if its defaults are where that layout expects them.

use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

/// llama.cpp has no releases of its own, so a layout is known by the last number of the release of
/// `llama-cpp-python` 0.3 that has it.
type Releases = RangeInclusive<u8>;

const ALL: Releases = 24..=38;
pub const NEEDED: &str = "those of llama-cpp-python 0.3.24 to 0.3.38 work, and so does build 9222: \
                          run `pip install llama-cpp-python==0.3.38`";

/// A name, a size in bytes, the default unless that is a float, and the releases that have it.
type Field = (&'static str, usize, Option<i64>, Releases);

/// `llama_model_params`, as far as it is used.
const MODEL: &[Field] = &[
    ("devices", 8, Some(0), ALL),
    ("tensor_buft_overrides", 8, Some(0), ALL),
    ("n_gpu_layers", 4, Some(-1), ALL),
    ("split_mode", 4, Some(1), ALL),
    ("load_mode", 4, Some(-1), 35..=38),
    ("lazy_mode", 4, Some(1), 36..=38),
    ("main_gpu", 4, Some(0), ALL),
    ("tensor_split", 8, Some(0), ALL),
    ("progress_callback", 8, Some(0), ALL),
    ("progress_callback_user_data", 8, Some(0), ALL),
    ("kv_overrides", 8, Some(0), ALL),
    ("vocab_only", 1, Some(0), ALL),
    ("use_mmap", 1, Some(1), 24..=34),
    ("use_direct_io", 1, Some(0), 24..=34),
    ("use_mlock", 1, Some(0), 24..=34),
    ("check_tensors", 1, Some(0), ALL),
    ("use_extra_bufts", 1, Some(1), ALL),
];

/// `llama_context_params`, as far as it is used.
const CONTEXT: &[Field] = &[
    ("n_ctx", 4, Some(512), ALL),
    ("n_batch", 4, Some(2048), ALL),
    ("n_ubatch", 4, Some(512), ALL),
    ("n_seq_max", 4, Some(1), ALL),
    ("n_rs_seq", 4, Some(0), ALL),
    ("n_outputs_max", 4, Some(0), 25..=38),
    ("n_outputs_max_per_seq", 4, Some(1), 35..=38),
    ("n_threads", 4, Some(4), ALL),
    ("n_threads_batch", 4, Some(4), ALL),
    ("ctx_type", 4, Some(0), ALL),
    ("rope_scaling_type", 4, Some(-1), ALL),
    ("pooling_type", 4, Some(-1), ALL),
    ("attention_type", 4, Some(-1), ALL),
    ("flash_attn_type", 4, Some(-1), ALL),
    ("rope_freq_base", 4, None, ALL),
    ("rope_freq_scale", 4, None, ALL),
    ("yarn_ext_factor", 4, None, ALL),
    ("yarn_attn_factor", 4, None, ALL),
    ("yarn_beta_fast", 4, None, ALL),
    ("yarn_beta_slow", 4, None, ALL),
    ("yarn_orig_ctx", 4, Some(0), ALL),
    ("defrag_thold", 4, None, 24..=36),
    ("cb_eval", 8, Some(0), ALL),
    ("cb_eval_user_data", 8, Some(0), ALL),
    ("type_k", 4, Some(1), ALL),
    ("type_v", 4, Some(1), ALL),
    ("moe_cache_size", 8, Some(0), 38..=38),
    ("moe_cache_cpu_share", 4, None, 38..=38),
    ("abort_callback", 8, Some(0), ALL),
    ("abort_callback_data", 8, Some(0), ALL),
    ("embeddings", 1, Some(0), ALL),
    ("offload_kqv", 1, Some(1), ALL),
    ("no_perf", 1, Some(1), ALL),
    ("op_offload", 1, Some(1), ALL),
    ("swa_full", 1, Some(1), ALL),
    ("kv_unified", 1, Some(0), ALL),
];

/// The two tables as a file of a repro's. The first field is in every release.
pub fn fields_in_c() -> String {
    let both = [(false, MODEL), (true, CONTEXT)].into_iter();
    let rows = both.flat_map(|(is_of_context, fields)| {
        fields.iter().map(move |(name, size, default, releases)| {
            let default = format!("{}, {}", default.is_some(), default.unwrap_or(0));
            let (first, last) = (releases.start(), releases.end());
            format!("    {{\"{name}\", {is_of_context}, {size}, {default}, {first}, {last}}},\n")
        })
    });
    format!("static const Field fields[] = {{\n{}    {{0}},\n}};\n", String::from_iter(rows))
}

/// A struct that goes by value. It has room for that of any build, which is handed back the fields
/// that are not known here just as it wrote them.
#[derive(Debug)]
#[repr(C, align(8))]
pub struct Opaque(MaybeUninit<[u8; 1024]>);

/// The parameters of a model and of a context.
#[derive(Debug)]
pub struct Params {
    pub model: Opaque,
    pub context: Opaque,
}

#[derive(Clone, Copy, Debug)]
pub struct Layout(u8);

impl Layout {
    pub fn of(defaults: &mut Params) -> Option<Self> {
        ALL.rev().map(Self).find(|layout| {
            layout.fields(defaults).all(|((_, size, default, _), place)| {
                // SAFETY: the place is aligned and within the struct. Each release's struct is
                // written by foreign code, whose padding has some value too.
                let value = unsafe {
                    match size {
                        1 => place.read_volatile().into(),
                        4 => place.cast::<i32>().read_volatile().into(),
                        _ => place.cast::<i64>().read_volatile(),
                    }
                };
                default.is_none_or(|default| default == value)
            })
        })
    }

    /// Whether `llama_sampler_init_penalties` takes the size of the vocabulary first.
    pub fn penalties_take_the_vocabulary(self) -> bool {
        self.0 >= 35
    }

    /// It does nothing if this release has no such field.
    pub fn set(self, params: &mut Params, name: &str, value: i64) {
        for ((_, size, ..), place) in self.fields(params).filter(|(field, _)| field.0 == name) {
            // SAFETY: the place is aligned and within the struct.
            unsafe {
                match size {
                    1 => place.write(value as u8),
                    4 => place.cast::<i32>().write(value as i32),
                    _ => place.cast::<i64>().write(value),
                }
            }
        }
    }

    /// Each field that this release has, and where it is.
    fn fields(self, params: &mut Params) -> impl Iterator<Item = (&'static Field, *mut u8)> + '_ {
        let structs = [(MODEL, &mut params.model), (CONTEXT, &mut params.context)];
        structs.into_iter().flat_map(move |(fields, of)| {
            let (start, mut end) = (of.0.as_mut_ptr().cast::<u8>(), 0usize);
            fields.iter().filter(move |field| field.3.contains(&self.0)).map(move |field| {
                let offset = end.next_multiple_of(field.1);
                end = offset + field.1;
                (field, start.wrapping_add(offset))
            })
        })
    }
}
