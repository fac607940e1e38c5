//! Patterns, as LeakSanitizer's suppressions have them.

/// Whether `pattern` matches some part of `text`. `*` is any text; `^` and `$` are the two ends.
pub(super) fn matches(pattern: &str, mut text: &str) -> bool {
    let (from_start, pattern) = pattern.strip_prefix('^').map_or((false, pattern), |p| (true, p));
    let (to_end, pattern) = pattern.strip_suffix('$').map_or((false, pattern), |p| (true, p));
    let last = pattern.matches('*').count();
    for (index, piece) in pattern.split('*').enumerate() {
        let at = match (from_start && index == 0, to_end && index == last) {
            (true, true) => (text == piece).then_some(0),
            (true, false) => text.starts_with(piece).then_some(0),
            (false, true) => text.strip_suffix(piece).map(str::len),
            (false, false) => text.find(piece),
        };
        let Some(at) = at else { return false };
        text = &text[at + piece.len()..];
    }
    true
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_match_as_leaksanitizers_do() {
        for (pattern, expected) in [
            ("Tensor", true),
            ("tensor", false),
            ("^engine", true),
            ("^Tensor", false),
            ("stage$", true),
            ("Tensor$", false),
            ("engine*stage", true),
            ("stage*engine", false),
            ("^engine::*e$", true),
            ("^engine::Tensor::stage$", true),
            ("^engine$", false),
            ("*", true),
        ] {
            assert_eq!(super::matches(pattern, "engine::Tensor::stage"), expected, "{pattern}");
        }
    }
}
