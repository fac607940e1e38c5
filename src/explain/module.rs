//! One executable or library on disk: its line tables and its symbols.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use object::{Object, ObjectSymbol, ObjectSymbolTable, ReadCache, SymbolIndex, SymbolKind};

use super::{debug_file, fold};

pub(super) struct Module {
    lines: Option<Loader>,
    /// The files that may have symbols, the fullest first. Each table is read when first needed.
    tables: Vec<(PathBuf, OnceCell<Option<SymbolTable>>)>,
}

impl Module {
    /// `path` is where the module was loaded from, and `contents` is where it can be read now.
    pub fn open(path: &Path, contents: &Path) -> Self {
        // The standard libraries' frames are folded away, and their debug files are slow to unpack.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let separate = (!fold::is_standard_library(&name))
            .then(|| debug_file::find(path, contents, &debug_file::usual_places()))
            .flatten();
        let with_lines = separate.as_deref().unwrap_or(contents);
        let lines = Loader::new_with_sup(with_lines, debug_file::supplement(with_lines)).ok();
        let files = separate.into_iter().chain([contents.to_owned()]);
        Self { lines, tables: files.map(|file| (file, OnceCell::new())).collect() }
    }

    pub fn lines(&self) -> Option<&Loader> {
        self.lines.as_ref()
    }

    /// The demangled name of the function at an address that the debug information describes.
    ///
    /// PERF: a full table names every such function, so its nearest symbol is the right one, and the
    /// symbols' sizes need not be read.
    pub fn described_function(&self, address: u64) -> Option<String> {
        let lines = self.lines().filter(|lines| lines.get_section_range(b".symtab").is_some())?;
        lines.find_symbol(address).map(demangle)
    }

    /// The demangled name of the function or static that an address lies inside. A stripped library
    /// names only what it exports, and the nearest of those names says nothing about an address.
    pub fn symbol_covering(&self, address: u64) -> Option<String> {
        self.tables.iter().find_map(|(file, table)| {
            table.get_or_init(|| SymbolTable::read(file)).as_ref()?.name_covering(address)
        })
    }
}

fn demangle(name: &str) -> String {
    addr2line::demangle_auto(Cow::Borrowed(name), None).into_owned()
}

struct SymbolTable {
    file: ReadCache<File>,
    /// In rising order of their starts.
    symbols: Vec<(Range<u64>, SymbolIndex)>,
}

/// The full table, or in a stripped file the table of what it exports.
fn table_of<'data, O: Object<'data>>(object: &O) -> Option<O::SymbolTable<'_>> {
    object.symbol_table().or_else(|| object.dynamic_symbol_table())
}

impl SymbolTable {
    fn read(path: &Path) -> Option<Self> {
        let file = ReadCache::new(File::open(path).ok()?);
        let object = object::File::parse(&file).ok()?;
        let placed = table_of(&object)?.symbols().filter(|symbol| {
            matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data)
                && symbol.size() > 0
                && !symbol.is_undefined()
        });
        let mut symbols: Vec<_> = placed
            .map(|it| (it.address()..it.address().saturating_add(it.size()), it.index()))
            .collect();
        symbols.sort_unstable_by_key(|(range, index)| (range.start, index.0));
        drop(object);
        Some(Self { file, symbols })
    }

    fn name_covering(&self, address: u64) -> Option<String> {
        let begun = self.symbols.partition_point(|(range, _)| range.start <= address);
        let (_, index) = self.symbols[..begun].iter().rfind(|(range, _)| address < range.end)?;
        let object = object::File::parse(&self.file).ok()?;
        let name = table_of(&object)?.symbol_by_index(*index).ok()?.name().ok()?;
        Some(demangle(name))
    }
}
