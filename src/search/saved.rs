//! Minimal traces on disk, under `proptest-regressions/leaks/`.
//!
//! Each trace has a file of its own, written whole and then given its name. So no file is ever
//! half written, and two checks that save at once lose nothing.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::report::Shard;
use crate::schema::Schema;
use crate::trace::{Call, Provenance, Trace, TraceFile};

const FOLDER: &str = "proptest-regressions/leaks";

#[derive(PartialEq)]
pub(super) struct Saved {
    pub trace: Trace,
    /// Whether it was saved for keeping too much between calls.
    pub is_retained: bool,
}

/// The saved traces of one check: `NAME.trace`, `NAME.2.trace` and so on.
pub(crate) struct Store {
    root: PathBuf,
    name: String,
    provenance: Provenance,
    /// Traces under the test's name alone, which every test of that name runs.
    shared: Option<Box<Store>>,
}

impl Store {
    pub fn new(name: &str, provenance: Provenance) -> Self {
        let root = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).unwrap_or_default();
        let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let name = name.replace("::", "-").replace(|c| !is_plain(c), "_");
        // File names hold 255 bytes; the end of a test's path is what sets it apart.
        let start = name.ceil_char_boundary(name.len().saturating_sub(200));
        Self { root, name: name[start..].to_owned(), provenance, shared: None }
    }

    /// For a test. Two test files may each have a test of this name, so new traces are saved under
    /// the name of the program too.
    pub fn of_test(program: &str, name: &str, provenance: Provenance) -> Self {
        let shared = Some(Box::new(Self::new(name, provenance.clone())));
        Self { shared, ..Self::new(&format!("{program}--{name}"), provenance) }
    }

    fn path(&self, number: u32) -> PathBuf {
        let suffix = if number == 1 { String::new() } else { format!(".{number}") };
        Path::new(FOLDER).join(format!("{}{suffix}.trace", self.name))
    }

    /// Each file's number, in order, with its trace or why it has none for this API.
    fn read_all(&self, schema: &Schema) -> Vec<(u32, Result<Saved, String>)> {
        let entries = fs::read_dir(self.root.join(FOLDER)).into_iter().flatten().flatten();
        let numbers = entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            match name.strip_prefix(&self.name)?.strip_suffix(".trace")? {
                "" => Some(1),
                suffix => suffix.strip_prefix('.')?.parse().ok(),
            }
        });
        let mut numbers: Vec<u32> = numbers.collect();
        numbers.sort_unstable();
        let read = |number| Some((number, self.read(number, schema).transpose()?));
        numbers.into_iter().filter_map(read).collect()
    }

    /// `None` if it was found with another file, or needs the operations of another runtime.
    fn read(&self, number: u32, schema: &Schema) -> Result<Option<Saved>, String> {
        let text = crate::text_file::read(&self.root.join(self.path(number)))?;
        let file = TraceFile::read(&text)?;
        let saved = |trace| Saved { trace, is_retained: file.provenance.is_retained };
        if file.is_of_another_file(&self.provenance) {
            Ok(None)
        } else if file.other_runtime(&self.provenance).is_some() {
            Ok(file.trace(schema).ok().map(saved))
        } else {
            file.trace(schema).map(saved).map(Some)
        }
    }

    /// Reads a trace that the user asked for, wherever it is from.
    pub(super) fn read_replay(
        &self,
        schema: &Schema,
        text: &str,
        warn: &mut dyn FnMut(String),
    ) -> Result<Trace, String> {
        let refuse = |why| format!("the trace cannot be replayed: {why}");
        let file = TraceFile::read(text).map_err(refuse)?;
        let other = file.other_runtime(&self.provenance);
        let other = other.map(|name| format!("it was found on another runtime, {name}"));
        let trace = file.trace(schema).map_err(|why| match &other {
            Some(other) => refuse(format!("{other} ({why})")),
            None => refuse(why),
        })?;
        other.into_iter().for_each(warn);
        Ok(trace)
    }

    /// One share of the traces. A trace that no longer fits the API is named in a warning, and
    /// left on disk.
    pub(super) fn load(
        &self,
        schema: &Schema,
        shard: Shard,
        warn: &mut dyn FnMut(String),
    ) -> Vec<Saved> {
        let shared = self.shared.iter().flat_map(|it| it.load(schema, shard, warn));
        let mut traces: Vec<Saved> = shared.collect();
        let is_left_out = |call: &Call| schema.operations[call.operation].is_left_out;
        for (number, trace) in self.read_all(schema) {
            // A file's number, unlike its position, stays the same when another shard saves one.
            if !shard.has(number.saturating_sub(1) as usize) {
                continue;
            }
            match trace {
                Ok(saved) if saved.trace.calls().any(is_left_out) => {}
                Ok(saved) => traces.push(saved),
                Err(why) => warn(format!(
                    "the saved trace {} was not run: {why}",
                    self.path(number).display()
                )),
            }
        }
        traces
    }

    /// Returns the file's path from the root.
    pub(super) fn save(&self, schema: &Schema, new: &Saved, title: &str) -> Result<String, String> {
        let saved = self.shared.as_deref().into_iter().chain([self]).find_map(|store| {
            let same = store.read_all(schema).into_iter().find(|(_, it)| it.as_ref() == Ok(new));
            same.map(|(number, _)| store.path(number))
        });
        let provenance = Provenance { is_retained: new.is_retained, ..self.provenance.clone() };
        let text = TraceFile::write(schema, &new.trace, title, &provenance);
        match saved.map_or_else(|| self.write(&text), Ok) {
            Ok(path) => Ok(path.display().to_string()),
            Err(error) => Err(format!("the trace could not be saved in {FOLDER}: {error}")),
        }
    }

    fn write(&self, text: &str) -> io::Result<PathBuf> {
        let folder = self.root.join(FOLDER);
        fs::create_dir_all(&folder)?;
        let mut file = crate::text_file::draft(&folder, text, None)?;
        for path in (1..).map(|number| self.path(number)) {
            match file.persist_noclobber(self.root.join(&path)) {
                Ok(_) => return Ok(path),
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                    file = taken.file
                }
                Err(other) => return Err(other.error),
            }
        }
        Err(io::ErrorKind::StorageFull.into())
    }
}
