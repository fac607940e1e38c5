//! Addresses to functions, files and lines. It runs in the parent, from the files on disk.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use addr2line::Loader;

use super::fold::{self, Role};
use crate::readings::Address;
use crate::report::Frame;

#[derive(Default)]
pub(crate) struct Symbols {
    loaders: HashMap<String, Option<Loader>>,
    frames: HashMap<Address, Vec<(Frame, Role)>>,
}

fn module_path(module: &str) -> PathBuf {
    if module.is_empty() { std::env::current_exe().unwrap_or_default() } else { module.into() }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn demangle(name: &str) -> String {
    addr2line::demangle_auto(Cow::Borrowed(name), None).into_owned()
}

impl Symbols {
    /// The subject's frames, innermost first. The allocator's, the standard libraries' and the
    /// harness's are folded away, unless nothing else is there.
    pub fn stack(&mut self, addresses: &[Address]) -> Vec<Frame> {
        let subjects = self.frames_with(addresses, |role| role == Role::Subject);
        if subjects.is_empty() { self.whole_stack(addresses) } else { subjects }
    }

    /// Every frame but leakproof's own.
    pub fn whole_stack(&mut self, addresses: &[Address]) -> Vec<Frame> {
        self.frames_with(addresses, |role| role != Role::Harness)
    }

    /// The first of the subject's frames.
    pub fn innermost(&mut self, addresses: &[Address]) -> Option<Frame> {
        addresses.iter().find_map(|address| {
            let subjects = self.frames_at(address).iter().find(|(_, role)| *role == Role::Subject);
            subjects.map(|(frame, _)| frame.clone())
        })
    }

    /// The name of the static that holds an address.
    pub fn name_static(&mut self, address: &Address) -> String {
        let module = address.module.as_deref().unwrap_or_default();
        let library = file_name(&module_path(module));
        let place = format!("at {library}+{:#x}", address.offset);
        let Some(loader) = self.loader(module) else { return place };
        match loader.find_symbol(address.offset).map(demangle) {
            Some(symbol) if loader.get_section_range(b".symtab").is_some() => symbol,
            // A stripped library names only what it exports.
            Some(symbol) => format!("{place}, in or after {symbol}"),
            None => place,
        }
    }

    fn frames_with(&mut self, addresses: &[Address], keep: fn(Role) -> bool) -> Vec<Frame> {
        let mut stack = Vec::new();
        for address in addresses {
            let kept = self.frames_at(address).iter().filter(|(_, role)| keep(*role));
            stack.extend(kept.map(|(frame, _)| frame.clone()));
        }
        stack
    }

    fn frames_at(&mut self, address: &Address) -> &[(Frame, Role)] {
        if !self.frames.contains_key(address) {
            let frames = self.resolve(address).into_iter().map(|mut frame| {
                let role = fold::role(&frame);
                frame.file = frame.file.as_deref().map(fold::shorten_path);
                (frame, role)
            });
            let frames = frames.collect();
            self.frames.insert(address.clone(), frames);
        }
        &self.frames[address]
    }

    fn loader(&mut self, module: &str) -> Option<&Loader> {
        let load = || Loader::new(module_path(module)).ok();
        self.loaders.entry(module.to_owned()).or_insert_with(load).as_ref()
    }

    /// The function at a return address, after those inlined into it.
    fn resolve(&mut self, address: &Address) -> Vec<Frame> {
        let library = address.module.as_deref().map(|module| file_name(&module_path(module)));
        let bare =
            Frame { function: None, file: None, line: None, library, offset: address.offset };
        let Some(loader) = address.module.as_deref().and_then(|module| self.loader(module)) else {
            return vec![bare];
        };
        // A return address may already belong to the line after the call.
        let call = address.offset.saturating_sub(1);
        let mut frames = Vec::new();
        if let Ok(mut found) = loader.find_frames(call) {
            while let Ok(Some(frame)) = found.next() {
                frames.push(Frame {
                    function: frame.function.and_then(|f| Some(f.demangle().ok()?.into_owned())),
                    file: frame.location.as_ref().and_then(|at| Some(at.file?.to_owned())),
                    line: frame.location.and_then(|at| at.line).filter(|line| *line > 0),
                    ..bare.clone()
                });
            }
        }
        if frames.is_empty() {
            frames.push(bare);
        }
        // Line tables alone give a bare name, where the symbol has the whole path.
        if let Some(outermost) = frames.last_mut()
            && outermost.function.as_ref().is_none_or(|name| !name.contains("::"))
            && let Some(symbol) = loader.find_symbol(call)
        {
            outermost.function = Some(demangle(symbol));
        }
        frames
    }
}
