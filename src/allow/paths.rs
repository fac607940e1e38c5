//! The short forms of paths. A report shows these, so they are what users write patterns for.

/// A library's path without its folders.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// A source path without the part that differs from machine to machine.
pub(crate) fn shorten_path(path: &str) -> String {
    if let Some((_, in_registry)) = path.split_once("/registry/src/") {
        return in_registry.split_once('/').map_or(in_registry, |(_, rest)| rest).to_owned();
    }
    if let Some(at) = path.find("/library/").filter(|_| path.starts_with("/rustc/")) {
        return path[at + 1..].to_owned();
    }
    if let Some(own) = path.strip_prefix(concat!(env!("CARGO_MANIFEST_DIR"), "/")) {
        return own.to_owned();
    }
    let here = std::env::current_dir().unwrap_or_default();
    let here = here.ancestors().filter(|folder| folder.join("Cargo.toml").exists()).last();
    let inside = here.and_then(|root| std::path::Path::new(path).strip_prefix(root).ok());
    inside.map_or_else(|| path.to_owned(), |inside| inside.display().to_string())
}
