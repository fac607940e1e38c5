//! Which frames are those of a container, and so say little about who is at fault.
//!
//! A stack through a hash table is mostly the table's own frames, and they all look alike. The
//! line to read is the first one that put something into it.

use super::names::short_name;
use crate::report::Frame;

/// Rust crates and C++ namespaces of containers, allocators and standard libraries.
#[rustfmt::skip]
const CONTAINERS: &[&str] = &[
    "alloc", "core", "std", "hashbrown", "indexmap", "smallvec", "arrayvec", "tinyvec", "thin_vec",
    "string_interner", "lasso", "dashmap", "slab", "slotmap", "lru", "bumpalo", "typed_arena",
    "bytes", "ndarray", "allocator_api2", "compact_str", "smol_str", "once_cell",
    "__gnu_cxx", "absl", "boost", "folly", "phmap", "tsl", "robin_hood", "ankerl", "eastl",
];

/// Parts of the paths of those libraries' sources, where they are not crates from a registry.
const SOURCES: [&str; 6] =
    ["library/alloc/", "library/core/", "library/std/", "include/c++/", "/absl/", "/boost/"];

pub(super) fn is_container(frame: &Frame) -> bool {
    let file = frame.file().unwrap_or_default();
    let name = short_name(frame.function().unwrap_or_default());
    SOURCES.iter().any(|source| file.contains(source))
        || crate_of(file).is_some_and(|name| CONTAINERS.contains(&name.as_str()))
        || namespace_of(&name).is_some_and(|name| CONTAINERS.contains(&name))
}

/// The source of a crate from a registry is under a folder such as `string-interner-0.19.0`.
fn crate_of(file: &str) -> Option<String> {
    let (name, version) = file.split('/').next()?.rsplit_once('-')?;
    version.starts_with(|c: char| c.is_ascii_digit()).then(|| name.replace('-', "_"))
}

/// The name of a C++ template stands between its return type and its parameters.
fn namespace_of(short_name: &str) -> Option<&str> {
    let path = short_name.split('(').next()?.rsplit(' ').next()?;
    path.split_once("::").map(|(namespace, _)| namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_known_by_its_name_or_its_source() {
        for (function, file, expected) in [
            ("string_interner::StringInterner<B,H>::get_or_intern", None, true),
            ("<hashbrown::raw::RawTable<T> as core::clone::Clone>::clone", None, true),
            ("intern<u32>", Some("string-interner-0.19.0/src/backend/string.rs"), true),
            ("void absl::lts_2024::container_internal::Resize<ort::Key>(int)", None, true),
            ("std::vector<int, std::allocator<int> >::push_back(int const&)", None, true),
            ("<engine::Tensor as core::clone::Clone>::clone", None, false),
            ("std::vector<int> engine::sizes<int>(std::string)", None, false),
            ("tract_data::dim::SymbolScope::sym", Some("tract-data-0.23.1/src/dim/sym.rs"), false),
            ("engine::core::run", Some("core/run.rs"), false),
        ] {
            let (function, file) = (Some(function.into()), file.map(Into::into));
            let frame = Frame { function, file, line: None, library: None, offset: 0 };
            assert_eq!(is_container(&frame), expected, "{frame}");
        }
    }
}
