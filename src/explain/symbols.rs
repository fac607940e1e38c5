//! Addresses to functions, files and lines. It runs in the parent, from the files on disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::fold::{self, Role};
use super::module::Module;
use crate::allow::{file_name, shorten_path};
use crate::meter::process::executable;
use crate::readings::Address;
use crate::report::Frame;
use crate::worker::closed::EverClosed;

#[derive(Default)]
pub(crate) struct Symbols {
    /// The workers' executable, if it is not this process's own.
    pub host: Option<PathBuf>,
    closed: EverClosed,
    modules: HashMap<String, Module>,
    frames: HashMap<Address, Vec<Resolved>>,
}

struct Resolved {
    /// As a report shows it.
    short: Frame,
    /// With the whole paths of its source file and its library.
    whole: Frame,
    role: Role,
}

impl Resolved {
    fn new(whole: Frame) -> Self {
        let library = whole.library.as_deref().map(|path| file_name(path).to_owned());
        let mut short = Frame { library, ..whole.clone() };
        let role = fold::role(&short);
        let shorten = if short.is_python() { shorten_python_path } else { shorten_path };
        short.file = short.file.as_deref().map(shorten);
        Self { short, whole, role }
    }
}

/// An installed file begins at `site-packages`, and one of the standard library at a folder such as
/// `python3.12`. The user's own begins where the check runs.
fn shorten_python_path(path: &str) -> String {
    let mut starts = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
    let installed = starts.rfind(|rest| Frame::is_installed_path(rest));
    let own = || Path::new(path).strip_prefix(std::env::current_dir().ok()?).ok()?.to_str();
    installed.or_else(own).unwrap_or(path).to_owned()
}

fn bare_frame(library: Option<String>, offset: u64) -> Frame {
    Frame { function: None, file: None, line: None, library, offset }
}

impl Symbols {
    /// `closed` matters only to [`Self::whole_stack`].
    pub fn new(closed: EverClosed) -> Self {
        Self { closed, ..Self::default() }
    }

    /// The subject's frames, innermost first. The allocator's, the standard libraries' and the
    /// harness's are folded away, unless nothing else is there.
    pub fn stack(&mut self, addresses: &[Address]) -> Vec<Frame> {
        let subjects = self.frames_with(addresses, |role| role == Role::Subject);
        if !subjects.is_empty() {
            return subjects;
        }
        // Without a frame, a report would advise on the debug information of a Rust program.
        let has_python = addresses.iter().any(|it| matches!(it, Address::Python { .. }));
        match self.frames_with(addresses, |role| role != Role::Harness) {
            none if none.is_empty() && has_python => {
                self.frames_with(addresses, |_| true).into_iter().filter(Frame::is_python).collect()
            }
            libraries => libraries,
        }
    }

    /// What allowances are matched against: every frame but leakproof's own, with whole paths.
    ///
    /// LeakSanitizer knows nothing of a library once it has been closed, and its users suppress
    /// such leaks as `<unknown module>`. So a frame there is followed by one with no library.
    pub fn whole_stack(&mut self, addresses: &[Address]) -> Vec<Frame> {
        let mut stack = Vec::new();
        for address in addresses {
            let kept = self.frames_at(address).iter().filter(|it| it.role != Role::Harness);
            stack.extend(kept.map(|it| it.whole.clone()));
            if let Address::Native { module: Some(module), offset } = address
                && self.closed.has(module)
            {
                stack.push(bare_frame(None, *offset));
            }
        }
        stack
    }

    /// The C function that the subject called for its memory, such as `calloc`.
    ///
    /// LeakSanitizer replaces `operator new`, so its stacks have no `malloc` under that.
    pub fn allocator(&mut self, addresses: &[Address]) -> Option<String> {
        let mut hook = None;
        for address in addresses {
            for frame in self.frames_at(address) {
                let function = frame.whole.function.as_deref().unwrap_or_default();
                if frame.role != Role::Harness {
                    return hook.filter(|_| !fold::is_operator_new(function));
                } else if fold::is_c_hook(function) {
                    hook = Some(function.to_owned());
                }
            }
        }
        hook
    }

    /// The first of the subject's frames.
    pub fn innermost(&mut self, addresses: &[Address]) -> Option<Frame> {
        addresses.iter().find_map(|address| {
            let subjects = self.frames_at(address).iter().find(|it| it.role == Role::Subject);
            subjects.map(|it| it.short.clone())
        })
    }

    /// The name of the static that holds an address, or else its library and offset.
    pub fn name_static(&mut self, module: &str, offset: u64) -> String {
        let path = self.module_path(module);
        let place = || format!("at {}+{offset:#x}", file_name(&path));
        self.module(module).symbol_covering(offset).unwrap_or_else(place)
    }

    /// An address names the executable with an empty string.
    fn module_path(&self, module: &str) -> String {
        match module {
            "" => self.host.clone().unwrap_or_else(executable::path).to_string_lossy().into_owned(),
            library => library.into(),
        }
    }

    fn frames_with(&mut self, addresses: &[Address], keep: fn(Role) -> bool) -> Vec<Frame> {
        let mut stack = Vec::new();
        for address in addresses {
            let kept = self.frames_at(address).iter().filter(|it| keep(it.role));
            stack.extend(kept.map(|it| it.short.clone()));
        }
        stack
    }

    fn frames_at(&mut self, address: &Address) -> &[Resolved] {
        if !self.frames.contains_key(address) {
            let frames = match address {
                Address::Native { module, offset } => self.resolve(module.as_deref(), *offset),
                Address::Python { file, function, line } => vec![Frame {
                    function: Some(function.clone()),
                    file: Some(file.clone()),
                    line: Some(*line).filter(|line| *line > 0),
                    ..bare_frame(None, (*line).into())
                }],
            };
            self.frames.insert(address.clone(), frames.into_iter().map(Resolved::new).collect());
        }
        &self.frames[address]
    }

    fn module(&mut self, module: &str) -> &Module {
        self.modules.entry(module.to_owned()).or_insert_with(|| match (module, &self.host) {
            ("", Some(host)) => Module::open(host, host),
            ("", None) => Module::open(&executable::path(), &executable::contents()),
            (library, _) => Module::open(library.as_ref(), library.as_ref()),
        })
    }

    /// The function at a return address, after those inlined into it.
    fn resolve(&mut self, module: Option<&str>, offset: u64) -> Vec<Frame> {
        let bare = bare_frame(module.map(|it| self.module_path(it)), offset);
        let Some(module) = module.map(|module| self.module(module)) else {
            return vec![bare];
        };
        // A return address may already belong to the line after the call.
        let call = offset.saturating_sub(1);
        let mut frames = Vec::new();
        if let Some(Ok(mut found)) = module.lines().map(|lines| lines.find_frames(call)) {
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
        {
            let described = outermost.function.take();
            let symbol = described.as_ref().and_then(|_| module.described_function(call));
            outermost.function = symbol.or_else(|| module.symbol_covering(call)).or(described);
        }
        frames
    }
}
