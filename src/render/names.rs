//! Function names, cut down to what a reader needs. The JSON report keeps them whole.

/// Leaves out generic arguments and the trait of a method: `<a::B<T> as c::D>::e` is `a::B::e`.
pub(super) fn short_name(name: &str) -> String {
    let mut short = String::new();
    // For each open bracket, whether what follows is being left out.
    let mut open: Vec<bool> = Vec::new();
    for (at, c) in name.char_indices() {
        let before = &name[..at];
        let is_operator =
            before.trim_end_matches(['<', '>']).ends_with("operator") || before.ends_with('-');
        match c {
            '<' if !is_operator => open.push(!before.trim_end_matches('<').is_empty()),
            '>' if !is_operator && !open.is_empty() => _ = open.pop(),
            ' ' if name[at..].starts_with(" as ") && !open.is_empty() => {
                open.pop();
                open.push(true);
            }
            _ if !open.contains(&true) => short.push(c),
            _ => {}
        }
    }
    if open.is_empty() { short.replace("::::", "::") } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_lose_only_their_noise() {
        for (name, short) in [
            ("engine::Tensor::stage", "engine::Tensor::stage"),
            ("a::Interner<B,H>::intern", "a::Interner::intern"),
            ("<a::Topk as b::Expansion>::wire", "a::Topk::wire"),
            ("<<a::G<F> as b::Ext>::typed::T as c::Translate<F>>::node", "a::G::typed::T::node"),
            ("a::<impl b::Op for Box<dyn Fn() -> u8>>::to_typed", "a::to_typed"),
            ("ns::Cache<int>::put(std::vector<int> const&)", "ns::Cache::put(std::vector const&)"),
            ("ns::Log::operator<<(int)", "ns::Log::operator<<(int)"),
            ("broken<name", "broken<name"),
        ] {
            assert_eq!(super::short_name(name), short);
        }
    }
}
