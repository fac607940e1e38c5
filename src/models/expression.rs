//! The size of an axis, as arithmetic on free dimensions.
//!
//! ONNX gives an axis only a name, so exporters write the arithmetic into that, as in
//! `past + length` or `floor(height/2) + 1`.

use std::iter::Peekable;

use serde::{Deserialize, Serialize};

/// A longer name is taken for a name. That also bounds the depth of the parser.
const LONGEST: usize = 256;

/// `D` names a dimension. Division is exact, and only the whole result is rounded down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Expression<D> {
    Number(i64),
    Dimension(D),
    /// The operator is one of `+-*/`.
    Binary(char, Box<Self>, Box<Self>),
    Floor(Box<Self>),
    Ceiling(Box<Self>),
}

impl<D> Expression<D> {
    pub fn binary(operator: char, left: Self, right: Self) -> Self {
        Self::Binary(operator, Box::new(left), Box::new(right))
    }

    pub fn dimensions(&self) -> Vec<&D> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Dimension(dimension) => vec![dimension],
            Self::Binary(_, left, right) => [left.dimensions(), right.dimensions()].concat(),
            Self::Floor(inner) | Self::Ceiling(inner) => inner.dimensions(),
        }
    }

    /// With an expression in the place of each dimension.
    pub fn replace<E>(&self, with: &mut impl FnMut(&D) -> Expression<E>) -> Expression<E> {
        match self {
            Self::Number(number) => Expression::Number(*number),
            Self::Dimension(dimension) => with(dimension),
            Self::Binary(operator, left, right) => {
                Expression::binary(*operator, left.replace(with), right.replace(with))
            }
            Self::Floor(inner) => Expression::Floor(Box::new(inner.replace(with))),
            Self::Ceiling(inner) => Expression::Ceiling(Box::new(inner.replace(with))),
        }
    }

    pub fn value(&self, size: &impl Fn(&D) -> usize) -> f64 {
        match self {
            Self::Number(number) => *number as f64,
            Self::Dimension(dimension) => size(dimension) as f64,
            Self::Binary('+', left, right) => left.value(size) + right.value(size),
            Self::Binary('-', left, right) => left.value(size) - right.value(size),
            Self::Binary('*', left, right) => left.value(size) * right.value(size),
            Self::Binary(_, left, right) => left.value(size) / right.value(size),
            Self::Floor(inner) => inner.value(size).floor(),
            Self::Ceiling(inner) => inner.value(size).ceil(),
        }
    }

    /// As Rust code of the type `usize`.
    #[cfg(feature = "tract")]
    pub fn code(&self, name: &impl Fn(&D) -> String) -> String {
        match self {
            Self::Number(number @ 0..) => number.to_string(),
            Self::Dimension(dimension) => name(dimension),
            Self::Binary('+', left, right)
                if [left, right].iter().all(|it| matches!(***it, Self::Dimension(_))) =>
            {
                format!("{} + {}", left.code(name), right.code(name))
            }
            _ => format!("{} as usize", self.float_code(name)),
        }
    }

    #[cfg(feature = "tract")]
    fn float_code(&self, name: &impl Fn(&D) -> String) -> String {
        match self {
            Self::Number(number) => format!("({number}f64)"),
            Self::Dimension(dimension) => format!("({} as f64)", name(dimension)),
            Self::Binary(operator, left, right) => {
                format!("({} {operator} {})", left.float_code(name), right.float_code(name))
            }
            Self::Floor(inner) => format!("{}.floor()", inner.float_code(name)),
            Self::Ceiling(inner) => format!("{}.ceil()", inner.float_code(name)),
        }
    }
}

impl Expression<String> {
    /// `None` if the text is not arithmetic.
    pub fn parse(text: &str) -> Option<Self> {
        // `%` stands for `//` from here on.
        let spaced = Some(text).filter(|it| !it.contains('%'))?.replace("//", "%");
        let spaced = spaced.chars().fold(String::new(), |mut spaced, c| {
            let is_sign = "+-*/%()".contains(c);
            spaced.extend(if is_sign { vec![' ', c, ' '] } else { vec![c] });
            spaced
        });
        let words = &mut spaced.split_whitespace().peekable();
        (text.len() <= LONGEST).then(|| sum(words))?.filter(|_| words.next().is_none())
    }
}

type Words<'a> = Peekable<std::str::SplitWhitespace<'a>>;

fn sum(words: &mut Words<'_>) -> Option<Expression<String>> {
    let mut left = product(words)?;
    while let Some(sign) = words.next_if(|word| ["+", "-"].contains(word)) {
        left = Expression::binary(sign.chars().next()?, left, product(words)?);
    }
    Some(left)
}

fn product(words: &mut Words<'_>) -> Option<Expression<String>> {
    let mut left = factor(words)?;
    while let Some(sign) = words.next_if(|word| ["*", "/", "%"].contains(word)) {
        left = match sign {
            "%" => Expression::Floor(Box::new(Expression::binary('/', left, factor(words)?))),
            _ => Expression::binary(sign.chars().next()?, left, factor(words)?),
        };
    }
    Some(left)
}

fn factor(words: &mut Words<'_>) -> Option<Expression<String>> {
    let is_name = |word: &str| word.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
    Some(match (words.next()?, words.peek()) {
        ("(", _) => sum(words).filter(|_| words.next() == Some(")"))?,
        ("floor", Some(&"(")) => Expression::Floor(Box::new(factor(words)?)),
        ("ceil" | "ceiling", Some(&"(")) => Expression::Ceiling(Box::new(factor(words)?)),
        (word, _) if is_name(word) => {
            word.parse().map_or_else(|_| Expression::Dimension(word.into()), Expression::Number)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_exporters_write_is_read() {
        let size = |name: &String| if name == "past" { 10 } else { 7 };
        for (text, value) in [
            ("past + sequence_length", Some(17.0)),
            ("past+2*s0-1", Some(23.0)),
            ("2*(past - n)", Some(6.0)),
            ("past*n", Some(70.0)),
            ("2*(n//2)", Some(6.0)),
            ("floor(past/2 - 1/2) + 1", Some(5.0)),
            ("ceiling(n/2)", Some(4.0)),
            ("batch size", None),
            ("Min(512, n)", None),
            ("n +", None),
            ("(n", None),
            ("-1", None),
            ("?", None),
            (&"(".repeat(100_000), None),
        ] {
            assert_eq!(Expression::parse(text).map(|it| it.value(&size)), value, "{text}");
        }
    }
}
