//! A model, with its vocabulary and samplers, and the tensors that go in and out.

use std::ffi::CStr;
use std::ptr::null;
use std::sync::Arc;

use super::context::Context;
use super::ffi::{NewerPenalties, Object};
use super::library::{Library, Options, own};
use super::owned::Owned;
use crate::models::{Dim, Element, HostTensor, Result, TensorInfo};

/// llama.cpp takes and gives plain arrays, so a tensor is the host's.
#[derive(Debug)]
pub struct Tensor(pub HostTensor);

impl Tensor {
    pub fn to_host(&self) -> Result<HostTensor> {
        Ok(self.0.clone())
    }

    pub fn fill(&mut self, host: &HostTensor) -> Result<()> {
        self.0.clone_from(host);
        Ok(())
    }
}

/// Contexts and samplers point into their model, so each holds a clone, which keeps it loaded.
#[derive(Clone, Debug)]
pub struct Model {
    pub(super) library: &'static Library,
    pub(super) raw: Arc<Owned>,
}

impl Model {
    pub fn inputs(&self) -> Result<Vec<TensorInfo>> {
        Ok(vec![TensorInfo::new("tokens", Element::I32, vec![Dim::Free("n_tokens".into())])])
    }

    /// Logits, or an embedding. Only a context can tell which.
    pub fn outputs(&self) -> Result<Vec<TensorInfo>> {
        Ok(vec![TensorInfo::new("output", Element::F32, vec![Dim::Unknown])])
    }

    pub fn open(&self, options: &Options) -> Result<Context> {
        Context::new(self, options)
    }

    pub fn vocabulary_size(&self) -> i32 {
        let api = &self.library.api;
        // SAFETY: the model is live, and owns its vocabulary.
        unsafe { (api.llama_vocab_n_tokens)((api.llama_model_get_vocab)(self.raw.raw())) }
    }

    /// The vocabulary, if it has text. llama.cpp aborts if it is asked for text of any other.
    fn tokenizer(&self) -> Result<Object> {
        let api = &self.library.api;
        // SAFETY: the model is live, and owns its vocabulary.
        unsafe {
            let vocabulary = (api.llama_model_get_vocab)(self.raw.raw());
            let has_text = (api.llama_vocab_type)(vocabulary) != 0;
            Ok(has_text.then_some(vocabulary).ok_or("the model has no tokenizer")?)
        }
    }

    /// The ids in a run's inputs. Each is in the vocabulary, and their count fits an `i32`.
    pub fn prompt(&self, inputs: &[&Tensor]) -> Result<Vec<i32>> {
        let [Tensor(host)] = inputs else { return Err("llama.cpp takes one input".into()) };
        if !matches!((host.element(), host.shape()), (Element::I32, [1..=0x7fff_ffff])) {
            return Err("llama.cpp takes a vector of one or more token ids, as i32".into());
        }
        let ids = host.bytes().as_chunks().0.iter().map(|id| i32::from_ne_bytes(*id));
        let size = self.vocabulary_size();
        match ids.clone().find(|id| !(0..size).contains(id)) {
            Some(id) => Err(format!("there is no token {id} in a vocabulary of {size}").into()),
            None => Ok(ids.collect()),
        }
    }

    pub fn read_metadata(&self) {
        let (api, model, mut text) = (&self.library.api, self.raw.raw(), [0; 256]);
        // SAFETY: the model is live, and each string is cut to fit the buffer.
        unsafe {
            for index in 0..(api.llama_model_meta_count)(model) {
                (api.llama_model_meta_key_by_index)(model, index, text.as_mut_ptr(), text.len());
                (api.llama_model_meta_val_str_by_index)(
                    model,
                    index,
                    text.as_mut_ptr(),
                    text.len(),
                );
            }
        }
    }

    pub fn detokenize(&self, inputs: &[&Tensor]) -> Result<String> {
        let (api, tokenizer, ids) = (&self.library.api, self.tokenizer()?, self.prompt(inputs)?);
        // SAFETY: each id is in the vocabulary, and `to` has that much room.
        let text = sized(|to, room| unsafe {
            (api.llama_detokenize)(tokenizer, ids.as_ptr(), ids.len() as i32, to, room, false, true)
        });
        Ok(String::from_utf8_lossy(&text?).into_owned())
    }

    /// Tokenizes the text of these inputs, so that the text varies as they do.
    pub fn tokenize(&self, inputs: &[&Tensor]) -> Result<Vec<i32>> {
        let (api, tokenizer) = (&self.library.api, self.tokenizer()?);
        let text = self.detokenize(inputs)? + " Où est 東京?";
        let len = text.len().try_into()?;
        // SAFETY: the text has that length, and `to` has that much room.
        sized(|to, room| unsafe {
            (api.llama_tokenize)(tokenizer, text.as_ptr(), len, to, room, true, true)
        })
    }

    /// For a model with no template of its own, llama.cpp uses ChatML.
    pub fn apply_chat_template(&self) -> Result<()> {
        let (api, mut text) = (&self.library.api, [0; 1024]);
        let message = [c"user".as_ptr(), c"Why does my process grow?".as_ptr()];
        // SAFETY: there is one message, of two C strings. The result is cut to fit the buffer.
        let len = unsafe {
            let template = (api.llama_model_chat_template)(self.raw.raw(), null());
            (api.llama_chat_apply_template)(template, &message, 1, true, text.as_mut_ptr(), 1024)
        };
        if len < 0 { Err("llama.cpp does not know this chat template".into()) } else { Ok(()) }
    }

    /// A chain such as a server makes for each request, with a fixed seed.
    pub fn new_sampler(&self) -> Result<Sampler> {
        let api = &self.library.api;
        // SAFETY: the chain is live, and becomes the owner of each sampler that is added.
        unsafe {
            let chain = own(|| (api.llama_sampler_chain_init)(true), api.llama_sampler_free)?;
            let add = |sampler| (api.llama_sampler_chain_add)(chain.raw(), sampler);
            add((api.llama_sampler_init_top_k)(40));
            add(self.new_penalties());
            add((api.llama_sampler_init_dist)(1));
            Ok(Sampler { chain, model: self.clone(), token: 0 })
        }
    }

    fn new_penalties(&self) -> Object {
        let (api, older) = (&self.library.api, self.library.api.llama_sampler_init_penalties);
        // SAFETY: the model is live, and the layout tells which signature the function has.
        unsafe {
            if !self.library.layout.penalties_take_the_vocabulary() {
                return older(64, 1.1, 0.0, 0.0);
            }
            let tokens = (api.llama_vocab_n_tokens)((api.llama_model_get_vocab)(self.raw.raw()));
            std::mem::transmute_copy::<_, NewerPenalties>(&older)(tokens, 64, 1.1, 0.0, 0.0)
        }
    }

    /// Makes the sampler for a grammar, and frees it.
    pub fn parse_grammar(&self, grammar: &CStr) -> Result<()> {
        let (api, tokenizer) = (&self.library.api, self.tokenizer()?);
        let (grammar, root) = (grammar.as_ptr(), c"root".as_ptr());
        // SAFETY: both are C strings, and the vocabulary outlives the sampler.
        let parse = || unsafe { (api.llama_sampler_init_grammar)(tokenizer, grammar, root) };
        // SAFETY: the object is new, and this is the function that releases it.
        unsafe { own(parse, api.llama_sampler_free) }.map(drop)
    }
}

/// Calls a function that, given too little room, returns the room that it needs, negated.
fn sized<T: Clone + Default>(fill: impl Fn(*mut T, i32) -> i32) -> Result<Vec<T>> {
    let needed = fill(Vec::new().as_mut_ptr(), 0).checked_abs().ok_or("the text is too long")?;
    let mut items = vec![T::default(); needed as usize];
    let len = fill(items.as_mut_ptr(), needed).try_into()?;
    items.truncate(len);
    Ok(items)
}

#[derive(Debug)]
pub struct Sampler {
    pub(super) chain: Owned,
    model: Model,
    /// The last token that it chose, which is the next to be decoded.
    pub(super) token: i32,
}

impl Sampler {
    pub fn clone_sampler(&self) -> Result<Self> {
        let api = &self.model.library.api;
        // SAFETY: the chain is live.
        let clone = || unsafe { (api.llama_sampler_clone)(self.chain.raw()) };
        // SAFETY: the object is new, and this is the function that releases it.
        let chain = unsafe { own(clone, self.model.library.api.llama_sampler_free)? };
        Ok(Self { chain, model: self.model.clone(), token: self.token })
    }

    pub fn reset_sampler(&mut self) {
        // SAFETY: the chain is live.
        unsafe { (self.model.library.api.llama_sampler_reset)(self.chain.raw()) }
    }
}
