//! llama.cpp, opened at run time.
//!
//! `ffi`, `layout`, `library`, `options`, `model` and `context` are the [binding](super::native).

#![allow(unsafe_code)]

mod context;
mod ffi;
mod layout;
mod library;
mod model;
mod options;

use std::sync::Arc;

use super::native::locate::Whereabouts;
use super::native::owned;
use super::native::repro::Native;
use super::native::{forward_to_binding, runtime_type};
use crate::Api;
use crate::models::repro::{Project, Script};
use crate::models::{Format, Handles, MemorySetting, Result, Runtime};
use context::Context;
use library::{Library, Options};
use model::{Model, Sampler, Tensor};

const WHEREABOUTS: Whereabouts = Whereabouts {
    name: "llama.cpp",
    file: "libllama.so",
    variable: "LLAMA_LIBRARY_PATH",
    package: ("llama_cpp", "lib"),
    install: "pip install llama-cpp-python==0.3.38",
    upgrade: None,
};

const GRAMMAR: &std::ffi::CStr = c"root ::= word ([ ,] word){0,8}\nword ::= [a-z]+";
/// It uses a rule that it does not define, so it is refused only once it is parsed whole.
const BAD_GRAMMAR: &std::ffi::CStr = c"root ::= word ([ ,] word){0,8}";

const MEMORY_SETTINGS: &[MemorySetting] = &[
    MemorySetting {
        option: ("n_ubatch", "64"),
        purpose: "compute at most 64 tokens at once",
        python: "llama_cpp.Llama(path, n_ubatch=64)",
        c: "context_params.n_ubatch = 64;",
    },
    MemorySetting {
        option: ("type_k", "q8_0"),
        purpose: "keep the KV cache's keys in 8 bits",
        python: "llama_cpp.Llama(path, type_k=llama_cpp.GGML_TYPE_Q8_0)",
        c: "context_params.type_k = GGML_TYPE_Q8_0;",
    },
    MemorySetting {
        option: ("swa_full", "false"),
        purpose: "keep no more of the KV cache than a sliding window needs",
        python: "llama_cpp.Llama(path, swa_full=False)",
        c: "context_params.swa_full = false;",
    },
    MemorySetting {
        option: ("use_extra_bufts", "false"),
        purpose: "use the weights as they are in the file, with no repacked copy",
        python: "",
        c: "model_params.use_extra_bufts = false;",
    },
];

runtime_type! {
    /// [llama.cpp](https://github.com/ggml-org/llama.cpp), on the CPU: build 9222, or that of
    /// `llama-cpp-python` 0.3.24 to 0.3.38. Needs the `llama-cpp` feature.
    /// By default it uses one thread, and otherwise has its own defaults, such
    /// as a context of 512 tokens.
    ///
    /// The library is opened at run time. It is looked for at [`library`](Self::library), then
    /// `LLAMA_LIBRARY_PATH`, then in Python's `llama_cpp` package and among the system's libraries.
    /// A build whose structs differ is refused.
    LlamaCpp
}

impl Runtime for LlamaCpp {
    type Model = Model;
    type Session = Context;
    type Tensor = Tensor;

    const FORMAT: Format = Format::Gguf;

    forward_to_binding!();

    fn memory_settings(&self) -> &'static [MemorySetting] {
        MEMORY_SETTINGS
    }

    fn declare(self: &Arc<Self>, api: &mut Api, handles: &Handles<Self>) {
        let Handles { model, session, inputs, .. } = *handles;
        let (sampler, state) = (api.handle::<Sampler>("sampler"), api.handle::<Vec<u8>>("state"));
        api.crosses_threads(model);
        api.crosses_threads(session);
        api.crosses_threads(sampler);

        let runtime = Arc::clone(self);
        api.try_create("open", session, model.parent(), move |model| runtime.open(model));
        api.call("read_metadata", model.read(), Model::read_metadata);
        api.try_create("new_sampler", sampler, model.parent(), Model::new_sampler);
        api.try_create("clone_sampler", sampler, sampler.parent(), Sampler::clone_sampler);
        api.call("reset_sampler", sampler.write(), Sampler::reset_sampler);
        api.try_create("save_state", state, session.write(), Context::save_state);
        api.try_call("restore_state", (session.write(), state.read()), |(session, state)| {
            session.restore_state(state)
        });

        // Not every model has a tokenizer, a template that llama.cpp knows, or a memory.
        let text = || (model.read(), inputs.read());
        api.try_call("tokenize", text(), |(model, it)| model.tokenize(&it.borrowed()).map(drop))
            .may_fail();
        api.try_call("detokenize", text(), |(model, it)| {
            model.detokenize(&it.borrowed()).map(drop)
        })
        .may_fail();
        api.try_call("apply_chat_template", model.read(), Model::apply_chat_template).may_fail();
        api.try_call("parse_grammar", model.read(), |it| it.parse_grammar(GRAMMAR)).may_fail();
        api.try_call("generate", (session.write(), sampler.write()), |(it, by)| it.generate(by))
            .may_fail();
        api.try_call("clear_memory", session.write(), Context::clear_memory).may_fail();
        api.try_call("trim_memory", session.write(), Context::trim_memory).may_fail();
        api.try_call("shift_memory", session.write(), Context::shift_memory).may_fail();

        // The binding refuses wrong inputs to `run` itself. These reach llama.cpp's error paths.
        api.try_call("decode_bad_token", session.write(), Context::decode_bad_token).may_fail();
        api.try_call("parse_bad_grammar", model.read(), |it| it.parse_grammar(BAD_GRAMMAR))
            .may_fail();
        api.try_call("restore_cut_off", (session.write(), state.read()), |(session, state)| {
            session.restore_cut_off(state)
        })
        .may_fail();
    }

    fn project(&self, script: &Script<'_>) -> Option<Project> {
        let native = Native {
            whereabouts: &WHEREABOUTS,
            library: self.library.path.as_deref(),
            binding: &[
                ("runtime.h", include_str!("runtime.h")),
                ("fields.h", &layout::fields_in_c()),
            ],
            settings: self.options.in_c(),
        };
        native.project(script)
    }
}
