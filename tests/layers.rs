//! The library's modules use each other in one direction only, in the order of the tables in
//! `docs/architecture.md`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Such as `["meter", "ledger", "lock"]`, from the crate's root.
type Item = Vec<String>;

/// The modules in the second column of the table under a heading, from the top.
fn documented_order(heading: &str) -> Vec<String> {
    let page = include_str!("../docs/architecture.md");
    let section = page.split_once(&format!("# {heading}\n")).unwrap().1.lines();
    let rows = section.skip_while(|it| !it.starts_with('|')).take_while(|it| it.starts_with('|'));
    let cells = rows.skip(2).map(|row| row.split('|').nth(2).unwrap());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.to_owned()))
        }
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// The items that a path names, with its braces multiplied out. It starts in the module `from`.
fn expand(tokens: &[TokenTree], mut from: Item) -> Vec<Item> {
    let rest = match tokens {
        [TokenTree::Group(list), ..] if list.delimiter() == Delimiter::Brace => {
            let list = Vec::from_iter(list.stream());
            let parts = list.split(|it| is(it, ",")).filter(|part| !part.is_empty());
            return parts.flat_map(|part| expand(part, from.clone())).collect();
        }
        [TokenTree::Ident(name), rest @ ..] => {
            match name.to_string().as_str() {
                "crate" => from.clear(),
                "super" => _ = from.pop(),
                "self" => {}
                name => from.push(name.into()),
            }
            rest
        }
        _ => &[],
    };
    match rest {
        [a, b, rest @ ..] if is(a, ":") && is(b, ":") => expand(rest, from),
        _ => vec![from],
    }
}

/// What the code of a module names through `crate::` or `super::`. Its tests may name anything, and
/// a macro's `$crate::` is the business of whoever calls it.
fn named_in(code: TokenStream, module: &Item) -> Vec<Item> {
    let tokens = Vec::from_iter(code);
    let of_token = |at: usize| match (&tokens[..at], &tokens[at..]) {
        ([.., keyword, name], [TokenTree::Group(body), ..]) if is(keyword, "mod") => {
            let inner = [module.clone(), vec![name.to_string()]].concat();
            if is(name, "tests") { Vec::new() } else { named_in(body.stream(), &inner) }
        }
        (_, [TokenTree::Group(group), ..]) => named_in(group.stream(), module),
        ([.., before], _) if is(before, "$") || is(before, "in") => Vec::new(),
        ([.., a, b], _) if is(a, ":") && is(b, ":") => Vec::new(),
        (_, path @ [first, next, ..])
            if is(next, ":") && (is(first, "crate") || is(first, "super")) =>
        {
            expand(path, module.clone())
        }
        _ => Vec::new(),
    };
    (0..tokens.len()).flat_map(of_token).collect()
}

/// For each name that a parent module imports or re-exports, the child that it comes from.
fn origins(parent_code: &str) -> BTreeMap<String, String> {
    let tokens = Vec::from_iter(parent_code.parse::<TokenStream>().unwrap());
    let imports = tokens.split(|it| is(it, ";")).flat_map(|statement| {
        let path = statement.iter().position(|it| is(it, "use")).map(|at| &statement[at + 1..]);
        path.map(|path| expand(path, Vec::new())).unwrap_or_default()
    });
    imports.map(|item| (item.last().unwrap().clone(), item[0].clone())).collect()
}

/// The children of `parent` that a module's code uses, though they come after its own in `order`.
fn later_ones(
    code: &str,
    module: &Item,
    (parent, parent_code): (&[&str], &str),
    order: &[String],
) -> Vec<String> {
    let rank = |child: &String| order.iter().position(|it| it == child);
    let own = &module[parent.len()];
    let own = rank(own).unwrap_or_else(|| panic!("docs/architecture.md has no layer for `{own}`"));
    let origins = origins(parent_code);
    let items = named_in(code.parse().unwrap(), module).into_iter();
    let children = items
        .filter(|item| item.len() > parent.len() && item[..parent.len()] == *parent)
        .map(|item| item[parent.len()].clone())
        .map(|name| origins.get(&name).filter(|_| rank(&name).is_none()).cloned().unwrap_or(name));
    children.filter(|child| rank(child).is_some_and(|rank| rank > own)).collect()
}

/// `root` is the file of the module `parent`.
fn assert_layered(heading: &str, root: &str, parent: &[&str]) {
    let (order, parent_code) = (documented_order(heading), fs::read_to_string(root).unwrap());
    let (mut wrong, mut unseen) = (Vec::new(), order.clone());
    for path in sources(Path::new(root).parent().unwrap()) {
        let parts = path.with_extension("");
        let parts = parts.iter().skip(1).map(|part| part.to_str().unwrap().to_owned());
        let module: Item = parts.filter(|part| part != "mod").collect();
        if path == Path::new(root) || module.iter().any(|it| it == "bin" || it.ends_with("tests")) {
            continue;
        }
        unseen.retain(|it| *it != module[parent.len()]);
        let code = fs::read_to_string(&path).unwrap();
        let later = later_ones(&code, &module, (parent, &parent_code), &order);
        wrong.extend(later.iter().map(|it| format!("{} uses `{it}`", path.display())));
    }
    assert_eq!(wrong, [""; 0]);
    assert_eq!(unseen, [""; 0], "docs/architecture.md lists modules that do not exist");
}

#[test]
fn no_module_imports_one_from_a_later_layer() {
    assert_layered("Layers", "src/lib.rs", &[]);
}

#[test]
fn nor_does_any_part_of_the_meter() {
    assert_layered("The meter", "src/meter/mod.rs", &["meter"]);
}

#[test]
fn every_way_to_name_a_later_layer_is_seen() {
    let order = ["trace", "search", "check"].map(String::from);
    let module = vec!["search".to_owned(), "lab".to_owned()];
    for (code, is_wrong) in [
        ("use crate::check::Check;", true),
        ("use crate::Check;", true),
        ("use crate::{trace::Trace, Check as C};", true),
        ("use crate::check;", true),
        ("use super::super::check::*;", true),
        ("fn f(check: crate::Check) {}", true),
        ("fn f() { assert!(crate::check::is_on()) }", true),
        ("mod inner { use super::super::super::Check; }", true),
        ("use crate::{Trace, trace}; use super::Check;", false),
        ("/// See [`crate::Check`].\npub(crate) fn f() {}", false),
        ("mod tests { use crate::Check; }", false),
    ] {
        let root = (&[][..], "pub use check::{Check, check}; pub use trace::Trace;");
        assert_eq!(later_ones(code, &module, root, &order) == ["check"], is_wrong, "{code}");
    }
}

#[test]
fn the_search_knows_no_models() {
    for path in sources(Path::new("src/search")) {
        assert!(!fs::read_to_string(&path).unwrap().to_lowercase().contains("model"), "{path:?}");
    }
}
