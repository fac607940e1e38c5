//! Tells which blocks are Python objects, from their bytes alone.
//!
//! An object begins with its count of references and its type. Before that, one that can be part
//! of a cycle has two links to its neighbours in the collector's list, and perhaps two more words.

use std::ops::Range;

use super::{INTERPRETER, Interpreter, TYPE_OF_OBJECT};
use crate::meter::table::Table;

const WORD: usize = size_of::<usize>();
const LINKS: usize = 2 * WORD;
const FLAGS_IN_LINK: usize = 3;

/// In a weak reference: `wr_object`.
const REFERENT: usize = 2 * WORD;

// In a type: `tp_name`, `tp_flags` and `tp_base`.
const NAME: usize = 3 * WORD;
const FLAGS: usize = 21 * WORD;
const BASE: usize = 32 * WORD;
/// `Py_TPFLAGS_MANAGED_WEAKREF` and `Py_TPFLAGS_MANAGED_DICT`, which live before the links.
const HAS_TWO_MORE_WORDS: usize = 1 << 3 | 1 << 4;
const HAS_LINKS: usize = 1 << 14;
const IS_READY: usize = 1 << 12;
const MAKES_TYPES: usize = 1 << 31;
/// Not one of CPython's, which has 32.
const IS_WEAK: usize = 1 << 32;

/// How many types of types may lie between a type and `type`.
const MOST_METACLASSES: usize = 4;
const MOST_BASES: usize = 16;
const LONGEST_NAME: usize = 128;

/// Reads the word at an address, if it can be read.
type Read<'a> = &'a dyn Fn(usize) -> Option<usize>;

#[derive(Clone, Copy)]
pub(in crate::meter) struct Object {
    /// Where it is in its block. Whatever points before this is no reference to it.
    pub offset: u8,
    pub of_type: usize,
    is_weak: bool,
}

impl Object {
    /// What it refers to, if it is a weak reference. `start` is that of its block.
    pub fn referent(self, start: usize, read: Read<'_>) -> Option<usize> {
        self.is_weak.then(|| read(start + usize::from(self.offset) + REFERENT))?
    }
}

pub(in crate::meter) struct Objects {
    type_of_types: usize,
    weak_types: [usize; 3],
    /// The flags of each address that has been tried as a type, or zero if it is none.
    flags: Table<usize>,
}

impl Objects {
    /// `None` unless Python is attached.
    pub fn new() -> Option<Self> {
        let Interpreter { type_of_types, weak_types, .. } = *INTERPRETER.get()?;
        Some(Self { type_of_types, weak_types, flags: Table::new() })
    }

    pub fn in_block(&mut self, block: Range<usize>, read: Read<'_>) -> Option<Object> {
        [0, LINKS, 2 * LINKS].into_iter().find_map(|offset| {
            let object = Some(block.start + offset).filter(|at| at + 2 * WORD <= block.end)?;
            let of_type = read(object + TYPE_OF_OBJECT)?;
            let flags = self.flags_of(of_type, read)?;
            let header = |flag| if flags & flag == 0 { 0 } else { LINKS };
            // A list of types has the same bytes in places, but neither the links nor the count.
            let is_plausible = || match offset {
                0 => read(object).is_some_and(|count| read(count).is_none()),
                _ => are_links(object - LINKS, read),
            };
            (offset == header(HAS_LINKS) + header(HAS_TWO_MORE_WORDS) && is_plausible())
                .then_some(Object { offset: offset as u8, of_type, is_weak: flags & IS_WEAK != 0 })
        })
    }

    fn flags_of(&mut self, address: usize, read: Read<'_>) -> Option<usize> {
        if let Some(known) = self.flags.get(Some(address).filter(|it| *it != 0)? as u64) {
            return Some(known).filter(|flags| *flags != 0);
        }
        let metaclass = read(address.checked_add(TYPE_OF_OBJECT)?)?;
        let above = |it: &usize| read(it.checked_add(TYPE_OF_OBJECT)?);
        let mut chain = std::iter::successors(Some(metaclass), above).take(MOST_METACLASSES);
        let flags = (chain.any(|it| it == self.type_of_types)
            && read(metaclass + FLAGS).is_some_and(|flags| flags & MAKES_TYPES != 0))
        .then(|| read(address + FLAGS).filter(|flags| flags & IS_READY != 0))
        .flatten();
        let base = |it: &usize| read(it.checked_add(BASE)?).filter(|base| *base != 0);
        let mut bases = std::iter::successors(flags.and(Some(address)), base).take(MOST_BASES);
        let is_weak = bases.any(|it| self.weak_types.contains(&it));
        let flags = flags.map(|flags| if is_weak { flags | IS_WEAK } else { flags });
        self.flags.insert(address as u64, flags.unwrap_or(0));
        flags
    }
}

/// Whether the two words here are those of an object that is in no list, or in one that knows it.
fn are_links(address: usize, read: Read<'_>) -> bool {
    let link = |at: usize| Some(read(at)? & !FLAGS_IN_LINK);
    match link(address) {
        Some(0) => link(address + WORD) == Some(0),
        next => next.and_then(|next| link(next.checked_add(WORD)?)) == Some(address),
    }
}

/// `read` fills a buffer from an address, as far as that can be read.
pub(in crate::meter) fn name_of_type(address: usize, read: &dyn Fn(usize, &mut [u8])) -> String {
    let (mut pointer, mut name) = ([0; WORD], [0; LONGEST_NAME]);
    read(address + NAME, &mut pointer);
    read(usize::from_ne_bytes(pointer), &mut name);
    String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default()).into()
}
