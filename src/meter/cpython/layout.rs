//! Where each version of CPython keeps what a stack needs, on a 64-bit machine.
//!
//! The numbers are offsets into its private structures, and hold for all releases of one version.
//! To add a version, take `offsetof` of the fields named here from its headers.

pub(super) struct Layout {
    pub chain: Chain,
    /// In a frame: `previous` (once `f_back`), `f_executable` (once `f_code`), and `instr_ptr` (once
    /// `prev_instr`, and before that the index `f_lasti`).
    pub previous: usize,
    pub code: usize,
    pub instruction: usize,
    /// In a code object: `co_code_adaptive`, `co_filename` and `co_name`.
    pub bytecode: Option<usize>,
    pub file: usize,
    pub name: usize,
    /// The sizes of `PyASCIIObject` and `PyCompactUnicodeObject`, which the characters follow.
    pub text_headers: (usize, usize),
}

/// How to get from a thread's state to its newest frame, and how a frame is tied to the native call
/// of the interpreter that runs it.
#[derive(Clone, Copy)]
pub(super) enum Chain {
    /// Each frame has a call, and each call a record on the native stack, which points to the last.
    CallPerFrame { frame: usize, record: usize, previous_record: usize },
    /// The record has the newest frame, and a call runs every frame up to one marked `is_entry`.
    Records { record: usize, frame: usize, previous_record: usize, is_entry: usize },
    /// Each call puts a frame of its own on the native stack, which is known by its `owner`. The
    /// newest frame is in the thread's state, or at the start of a record that the state points to.
    EntryFrames { frame: usize, is_in_record: bool, owner: usize },
}

const V3_10: Layout = Layout {
    chain: Chain::CallPerFrame { frame: 24, record: 48, previous_record: 8 },
    previous: 24,
    code: 32,
    instruction: 96,
    bytecode: None,
    file: 104,
    name: 112,
    text_headers: (48, 72),
};

const V3_11: Layout = Layout {
    chain: Chain::Records { record: 56, frame: 8, previous_record: 16, is_entry: 68 },
    previous: 48,
    instruction: 56,
    bytecode: Some(184),
    file: 112,
    name: 120,
    ..V3_10
};

const V3_12: Layout = Layout {
    chain: Chain::EntryFrames { frame: 56, is_in_record: true, owner: 70 },
    previous: 8,
    code: 0,
    bytecode: Some(192),
    text_headers: (40, 56),
    ..V3_11
};

const V3_13: Layout = Layout {
    chain: Chain::EntryFrames { frame: 72, is_in_record: false, owner: 70 },
    bytecode: Some(200),
    ..V3_12
};

const V3_14: Layout = Layout {
    chain: Chain::EntryFrames { frame: 72, is_in_record: false, owner: 74 },
    bytecode: Some(208),
    ..V3_13
};

pub(super) fn of(version: &str) -> Option<&'static Layout> {
    match version {
        _ if size_of::<usize>() != 8 => None,
        "3.10" => Some(&V3_10),
        "3.11" => Some(&V3_11),
        "3.12" => Some(&V3_12),
        "3.13" => Some(&V3_13),
        "3.14" | "3.15" => Some(&V3_14),
        _ => None,
    }
}
