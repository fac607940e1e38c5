//! The part of llama.cpp's C API that is used here.

use std::ffi::{c_char, c_int, c_void};

use super::layout::Opaque;

/// Any of the runtime's opaque objects.
/// llama.cpp ties no object to the thread that made it.
pub type Object = *mut c_void;
pub type Text = *const c_char;

pub type ModelParams = Opaque;
pub type ContextParams = Opaque;
/// `llama_batch`, which llama.cpp both fills in and reads.
pub type Batch = Opaque;

/// `llama_sampler_init_penalties`, where it takes the size of the vocabulary first.
pub type NewerPenalties = unsafe extern "C" fn(i32, i32, f32, f32, f32) -> Object;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[derive(Debug)]
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            /// The error is the name of a missing function. The library must never be closed.
            pub fn of(library: &'static libloading::Library) -> Result<Self, &'static str> {
                // SAFETY: llama.cpp's function of this name has this signature.
                Ok(unsafe {
                    Self { $($name: *library.get(stringify!($name)).or(Err(stringify!($name)))?,)* }
                })
            }
        }
    };
}

functions! {
    llama_model_default_params() -> ModelParams;
    llama_context_default_params() -> ContextParams;
    llama_log_set(extern "C" fn(c_int, Text, Object), Object);
    ggml_set_abort_callback(extern "C" fn(Text)) -> Object;
    ggml_backend_dev_count() -> usize;
    ggml_backend_load_all_from_path(Text);
    llama_backend_init();

    llama_model_load_from_file(Text, ModelParams) -> Object;
    llama_model_free(Object);
    llama_model_has_encoder(Object) -> bool;
    llama_model_has_decoder(Object) -> bool;
    llama_model_n_ctx_train(Object) -> i32;
    llama_model_n_embd_out(Object) -> i32;
    llama_model_n_cls_out(Object) -> u32;
    llama_model_meta_count(Object) -> i32;
    llama_model_meta_key_by_index(Object, i32, *mut u8, usize) -> i32;
    llama_model_meta_val_str_by_index(Object, i32, *mut u8, usize) -> i32;
    llama_model_chat_template(Object, Text) -> Text;
    llama_chat_apply_template(Text, *const [Text; 2], usize, bool, *mut u8, i32) -> i32;
    llama_model_get_vocab(Object) -> Object;
    llama_vocab_type(Object) -> c_int;
    llama_vocab_n_tokens(Object) -> i32;
    llama_tokenize(Object, *const u8, i32, *mut i32, i32, bool, bool) -> i32;
    llama_detokenize(Object, *const i32, i32, *mut u8, i32, bool, bool) -> i32;

    llama_init_from_model(Object, ContextParams) -> Object;
    llama_free(Object);
    llama_n_ctx(Object) -> u32;
    llama_n_batch(Object) -> u32;
    llama_n_ubatch(Object) -> u32;
    llama_pooling_type(Object) -> c_int;
    llama_set_embeddings(Object, bool);
    llama_batch_get_one(*mut i32, i32) -> Batch;
    llama_encode(Object, Batch) -> i32;
    llama_decode(Object, Batch) -> i32;
    llama_get_logits_ith(Object, i32) -> *const f32;
    llama_get_embeddings_ith(Object, i32) -> *const f32;
    llama_get_embeddings_seq(Object, i32) -> *const f32;
    llama_get_memory(Object) -> Object;
    llama_memory_clear(Object, bool);
    llama_memory_can_shift(Object) -> bool;
    llama_memory_seq_pos_max(Object, i32) -> i32;
    llama_memory_seq_rm(Object, i32, i32, i32) -> bool;
    llama_memory_seq_add(Object, i32, i32, i32, i32);
    llama_state_get_size(Object) -> usize;
    llama_state_get_data(Object, *mut u8, usize) -> usize;
    llama_state_set_data(Object, *const u8, usize) -> usize;

    // Its parameters are a struct of one flag, `no_perf`, which goes as the flag alone does.
    llama_sampler_chain_init(bool) -> Object;
    llama_sampler_chain_add(Object, Object);
    llama_sampler_init_grammar(Object, Text, Text) -> Object;
    llama_sampler_init_top_k(i32) -> Object;
    llama_sampler_init_penalties(i32, f32, f32, f32) -> Object;
    llama_sampler_init_dist(u32) -> Object;
    llama_sampler_clone(Object) -> Object;
    llama_sampler_reset(Object);
    llama_sampler_sample(Object, Object, i32) -> i32;
    llama_sampler_free(Object);
}
