//! Whose a frame is. Only the subject's are worth a reader's time.

use crate::report::Frame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Subject,
    /// A standard library, or a container or allocator on the way to `malloc`.
    Library,
    Harness,
}

const HARNESS_MODULES: [&str; 5] = ["meter", "api", "ffi", "worker", "install"];

#[rustfmt::skip]
const C_HOOKS: [&str; 14] = [
    "malloc", "calloc", "realloc", "reallocarray", "memalign", "aligned_alloc", "posix_memalign",
    "valloc", "pvalloc", "free", "mmap", "mmap64", "mremap", "munmap",
];

const RUST_HOOKS: [&str; 4] =
    ["__rust_alloc", "__rust_alloc_zeroed", "__rust_realloc", "__rust_try"];

#[rustfmt::skip]
const LIBRARY_NAMESPACES: [&str; 9] = [
    "alloc::", "core::", "std::", "hashbrown::", "smallvec::", "__gnu_cxx::", "__cxxabiv1::",
    "__rustc::", "ron::",
];

#[rustfmt::skip]
const LIBRARY_SOURCES: [&str; 6] = [
    "/library/alloc/src/", "/library/core/src/", "/library/std/src/", "/rust/deps/",
    "/include/c++/", "/hashbrown-",
];

const LIBRARY_FILES: [&str; 6] =
    ["libc.so", "libpthread.so", "libstdc++.so", "libc++.so", "libgcc_s.so", "ld-linux"];

/// Through these, Python calls a C function.
const BRIDGES: [&str; 3] = ["_ctypes.", "_cffi_backend.", "libffi"];

/// The engine as a shared library, which has no symbols but those that it exports.
const PRELOADED: &str = "libleakproof.so";

pub(super) fn role(frame: &Frame) -> Role {
    let function = frame.function.as_deref().unwrap_or_default();
    let file = frame.file.as_deref().unwrap_or_default();
    let library = frame.library.as_deref().unwrap_or_default();
    if frame.is_python() {
        let is_own = file.rsplit_once("/leakproof/_").is_some_and(|(_, rest)| !rest.contains('/'));
        return if is_own { Role::Harness } else { Role::Subject };
    }
    let path = owner(function);
    let in_harness = |rest: Option<&str>| {
        rest.is_some_and(|rest| HARNESS_MODULES.iter().any(|module| rest.starts_with(module)))
    };
    if in_harness(path.strip_prefix("leakproof::"))
        || in_harness(file.strip_prefix(concat!(env!("CARGO_MANIFEST_DIR"), "/src/")))
        || path.starts_with("stats_alloc::")
        || file.contains("/stats_alloc-")
        || library == PRELOADED
        || path.starts_with("leakproof::detail::")
        || file.ends_with("/leakproof.hpp")
        || file.contains("/leakproof/detail/")
        || is_c_hook(function)
        || RUST_HOOKS.contains(&function.trim_start_matches("__rustc::"))
    {
        Role::Harness
    } else if LIBRARY_NAMESPACES.iter().any(|namespace| path.starts_with(namespace))
        || LIBRARY_SOURCES.iter().any(|source| file.contains(source))
        || is_standard_library(library)
        || BRIDGES.iter().any(|start| library.starts_with(start))
        || is_operator_new(function)
        || function == "_start"
    {
        Role::Library
    } else {
        Role::Subject
    }
}

pub(super) fn is_c_hook(function: &str) -> bool {
    C_HOOKS.contains(&function)
}

pub(super) fn is_operator_new(function: &str) -> bool {
    function.starts_with("operator new")
}

/// The name from the path that says whose function it is.
fn owner(function: &str) -> &str {
    if let Some(inside) = function.strip_prefix('<') {
        // In `<T as Trait>::f` it is the type's, unless that is a bare `T`, a slice or the like.
        let inside = inside.trim_start_matches(['&', '*']).trim_start_matches("mut ");
        return match inside.split_once(" as ") {
            Some((own_type, of_trait)) if !own_type.contains("::") => of_trait,
            _ => inside,
        };
    }
    // A C++ template's name follows its return type, after the last space outside brackets.
    let (mut depth, mut start) = (0, 0);
    for (at, c) in function.char_indices() {
        match c {
            '(' if depth == 0 && at > start => break,
            '<' | '(' => depth += 1,
            '>' | ')' => depth -= 1,
            ' ' if depth == 0 => start = at + 1,
            _ => {}
        }
    }
    &function[start..]
}

/// Whether a file name is that of the C or C++ standard library, or of the loader.
pub(super) fn is_standard_library(name: &str) -> bool {
    LIBRARY_FILES.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_told_apart_by_name_alone() {
        for (function, expected) in [
            ("engine::Tensor::stage", Role::Subject),
            ("<engine::Tensor as core::clone::Clone>::clone", Role::Subject),
            ("<alloc::vec::Vec<T,A> as core::clone::Clone>::clone", Role::Library),
            ("<T as alloc::string::ToString>::to_string", Role::Library),
            ("operator new[](unsigned long)", Role::Library),
            (
                "void std::vector<int, std::allocator<int> >::_M_realloc_insert<int>(int&&)",
                Role::Library,
            ),
            ("std::vector<int, std::allocator<int> > engine::sizes<int>(int)", Role::Subject),
            ("engine::run(std::vector<int, std::allocator<int> > const&)", Role::Subject),
            ("(anonymous namespace)::stage(int)", Role::Subject),
            ("leakproof::api::Api::create::{{closure}}", Role::Harness),
            ("leakproof::runtimes::tract::run", Role::Subject),
            ("posix_memalign", Role::Harness),
            ("malloc_tensor", Role::Subject),
        ] {
            let function = Some(function.to_owned());
            let frame = Frame { function, file: None, line: None, library: None, offset: 0 };
            assert_eq!(role(&frame), expected, "{frame:?}");
        }
    }
}
