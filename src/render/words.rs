//! Other people's text, made fit for a terminal or a shell.

/// Names and messages come from models and libraries, and must not drive a terminal.
pub fn printable(text: &str) -> String {
    // The others reverse the direction of what follows, or are not allowed in XML.
    let is_unfit = |c: char| {
        c.is_control() && c != '\n'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_unfit, "\u{fffd}")
}

pub(super) fn indented(text: &str, by: usize) -> String {
    text.lines().map(|line| format!("{:by$}{line}\n", "")).collect()
}

/// The text as one word of a shell's command line.
pub(crate) fn shell_word(text: &str) -> String {
    // shlex also quotes `=` and `,`, which mean nothing to a shell in a word such as `n=1..4`.
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:=,+@%".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    let quoted = shlex::Quoter::new().allow_nul(true).quote(text);
    quoted.expect("only a NUL is ever refused, and it is allowed").into_owned()
}

#[cfg(test)]
mod tests {
    use super::shell_word;

    #[test]
    fn a_shell_reads_each_word_back() {
        assert_eq!(["n=1..4", "top k.onnx"].map(shell_word), ["n=1..4", "'top k.onnx'"]);
        for word in ["", "it's", "$HOME `x` \"y\" \\", "x=f32[n,16]", "a\nb", "мої моделі"]
        {
            assert_eq!(shlex::split(&shell_word(word)), Some(vec![word.to_owned()]));
        }
    }
}
