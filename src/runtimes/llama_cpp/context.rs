//! A context, which runs a model. Its memory is what it knows of earlier tokens: the KV cache.

use std::ffi::c_int;

use super::ffi::{Functions, Object};
use super::library::{Options, checked, own};
use super::model::{Model, Sampler, Tensor};
use super::owned::Owned;
use crate::models::{Element, HostTensor, Result};

const NO_POOLING: c_int = 0;
const RANKING: c_int = 4;
/// What `llama_decode` returns when the memory has no room for the tokens.
const FULL: i32 = 1;

/// All its tokens are in sequence 0.
#[derive(Debug)]
pub struct Context {
    /// Fields are dropped in order, so this is freed before its model.
    raw: Owned,
    model: Model,
    api: &'static Functions,
    /// Whether it sees a prompt all at once, and gives an embedding, as BERT does.
    is_encoder: bool,
}

impl Context {
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        let (api, params) = (&model.library.api, model.library.params(options).context);
        // SAFETY: the model is live, and the context holds a clone of it.
        unsafe {
            let has_encoder = (api.llama_model_has_encoder)(model.raw.raw());
            if has_encoder && (api.llama_model_has_decoder)(model.raw.raw()) {
                return Err("a model with both an encoder and a decoder is not supported".into());
            }
            let raw = own(|| (api.llama_init_from_model)(model.raw.raw(), params), api.llama_free)?;
            let is_encoder = has_encoder || (api.llama_get_memory)(raw.raw()).is_null();
            (api.llama_set_embeddings)(raw.raw(), is_encoder);
            Ok(Self { raw, model: model.clone(), api, is_encoder })
        }
    }

    /// Forgets earlier tokens, and gives the logits after this prompt, or else its embedding.
    pub fn run(&mut self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let (api, context, model) = (self.api, self.raw.raw(), self.model.raw.raw());
        let mut prompt = self.model.prompt(inputs)?;
        // SAFETY: the context and its model are live. The context owns the output, which has that
        // many floats, and is copied before the next call.
        unsafe {
            // llama.cpp aborts on a batch that is too long, and an encoder's cannot be split.
            let (longest, batch) = if self.is_encoder {
                let trained = (api.llama_model_n_ctx_train)(model).unsigned_abs();
                ((api.llama_n_ubatch)(context).min(trained), u32::MAX)
            } else {
                (api.llama_memory_clear)(self.memory()?, false);
                ((api.llama_n_ctx)(context), (api.llama_n_batch)(context))
            };
            if prompt.len() > longest as usize {
                let limit = if self.is_encoder { "n_ubatch and the model" } else { "n_ctx" };
                return Err(format!("a prompt is held to {longest} tokens by {limit}").into());
            }
            for batch in prompt.chunks_mut(batch.max(1) as usize) {
                checked(|| self.process(batch), |status| *status == 0)?;
            }
            let width = (api.llama_model_n_embd_out)(model) as usize;
            let (get, index, len) = match (self.is_encoder, (api.llama_pooling_type)(context)) {
                (false, _) => (api.llama_get_logits_ith, -1, self.model.vocabulary_size() as usize),
                (_, NO_POOLING) => (api.llama_get_embeddings_ith, -1, width),
                (_, RANKING) => {
                    (api.llama_get_embeddings_seq, 0, (api.llama_model_n_cls_out)(model) as usize)
                }
                _ => (api.llama_get_embeddings_seq, 0, width),
            };
            let floats = checked(|| get(context, index), |floats| !floats.is_null())?;
            let bytes = std::slice::from_raw_parts(floats.cast(), len * size_of::<f32>());
            Ok(vec![Tensor(HostTensor::from_bytes(Element::F32, &[len], bytes.to_vec())?)])
        }
    }

    /// Returns llama.cpp's status. The caller keeps `tokens` within the size of a batch.
    fn process(&mut self, tokens: &mut [i32]) -> i32 {
        let process = if self.is_encoder { self.api.llama_encode } else { self.api.llama_decode };
        // SAFETY: the batch points to `tokens`, which outlive it. llama.cpp checks each id.
        unsafe {
            let batch = (self.api.llama_batch_get_one)(tokens.as_mut_ptr(), tokens.len() as i32);
            process(self.raw.raw(), batch)
        }
    }

    pub fn decode_bad_token(&mut self) -> Result<()> {
        let past_the_end = self.model.vocabulary_size();
        checked(|| self.process(&mut [past_the_end]), |status| *status == 0).map(drop)
    }

    /// Decodes the sampler's last token, and samples the next. A full memory is cleared first.
    pub fn generate(&mut self, sampler: &mut Sampler) -> Result<()> {
        self.memory()?;
        let decode = |context: &mut Self| context.process(&mut [sampler.token]);
        if checked(|| decode(self), |status| [0, FULL].contains(status))? == FULL {
            self.clear_memory()?;
            checked(|| decode(self), |status| *status == 0)?;
        }
        // SAFETY: both are live, and the call above has left logits for its last token.
        sampler.token =
            unsafe { (self.api.llama_sampler_sample)(sampler.chain.raw(), self.raw.raw(), -1) };
        Ok(())
    }

    fn memory(&self) -> Result<Object> {
        if self.is_encoder {
            return Err("an encoder keeps no tokens, and generates none".into());
        }
        // SAFETY: the context is live, and owns its memory.
        Ok(unsafe { (self.api.llama_get_memory)(self.raw.raw()) })
    }

    pub fn clear_memory(&mut self) -> Result<()> {
        // SAFETY: the memory is live.
        self.memory().map(|memory| unsafe { (self.api.llama_memory_clear)(memory, true) })
    }

    /// Forgets the later half of the tokens, as for a new prompt that begins like the last.
    pub fn trim_memory(&mut self) -> Result<()> {
        let (api, memory) = (self.api, self.memory()?);
        // SAFETY: the memory is live.
        let is_done = unsafe {
            let half = ((api.llama_memory_seq_pos_max)(memory, 0) + 1) / 2;
            (api.llama_memory_seq_rm)(memory, 0, half, -1)
        };
        if is_done { Ok(()) } else { Err("this model's memory cannot be trimmed".into()) }
    }

    /// Forgets the earlier half of the tokens and moves the rest down, as for a long chat.
    pub fn shift_memory(&mut self) -> Result<()> {
        let (api, memory) = (self.api, self.memory()?);
        // SAFETY: the memory is live, and is shifted only if it says that it can be.
        unsafe {
            let half = ((api.llama_memory_seq_pos_max)(memory, 0) + 1) / 2;
            if !(api.llama_memory_can_shift)(memory)
                || !(api.llama_memory_seq_rm)(memory, 0, 0, half)
            {
                return Err("this model's memory cannot be shifted".into());
            }
            (api.llama_memory_seq_add)(memory, 0, half, -1, -half);
        }
        Ok(())
    }

    pub fn save_state(&mut self) -> Result<Vec<u8>> {
        let (api, context) = (self.api, self.raw.raw());
        // SAFETY: the context is live, and writes no more than it is given room for.
        unsafe {
            let mut state = vec![0; (api.llama_state_get_size)(context)];
            let save = || (api.llama_state_get_data)(context, state.as_mut_ptr(), state.len());
            let len = checked(save, |len| *len > 0)?;
            state.truncate(len);
            Ok(state)
        }
    }

    pub fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        let (api, context) = (self.api, self.raw.raw());
        // SAFETY: the context is live, and reads no more than it is given.
        let restore =
            || unsafe { (api.llama_state_set_data)(context, state.as_ptr(), state.len()) };
        checked(restore, |len| *len > 0).map(drop)
    }

    /// Restores half of a state, which fails midway, and then clears what was restored.
    pub fn restore_cut_off(&mut self, state: &[u8]) -> Result<()> {
        self.restore_state(&state[..state.len() / 2]).inspect_err(|_| drop(self.clear_memory()))
    }
}
