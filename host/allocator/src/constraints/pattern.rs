//! The regular expressions of offer constraints, and what they cost.

use regex::{Regex, RegexBuilder};
use regex_syntax::ast::{self, Ast, ClassPerlKind, ClassSet, ClassSetItem};
use regex_syntax::ast::{RepetitionKind, RepetitionRange};

const MAX_PATTERN_BYTES: usize = 1024;
const MAX_COMPILED_BYTES: usize = 256 << 10;

/// These make a pattern match only a whole value.
const OPENING: &str = r"\A(?:";
const CLOSING: &str = r")\z";

/// The size of a class that reaches across Unicode, such as `\w`. Compiling one is slow.
const WIDE_CLASS: u64 = 50;

/// A regular expression that must match a whole value.
#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    size: u64,
}

/// Why a pattern is refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum PatternError {
    #[error("a regex may be at most {MAX_PATTERN_BYTES} bytes long")]
    TooLong,
    #[error(transparent)]
    Syntax(#[from] Box<ast::Error>),
    #[error(transparent)]
    Invalid(#[from] regex::Error),
}

impl Pattern {
    /// Compiles a pattern of bounded size.
    pub fn new(pattern: &str) -> Result<Self, PatternError> {
        // This parses it alone, or `a)(b` would be made valid by the brackets around it.
        let size = Self::size(pattern)?;
        let whole = [OPENING, pattern, CLOSING].concat();
        Ok(Self { regex: RegexBuilder::new(&whole).size_limit(MAX_COMPILED_BYTES).build()?, size })
    }

    /// Its characters and classes, with repeats written out. This is quick to find, and bounds the
    /// work of compiling it and of matching one byte.
    pub fn size(pattern: &str) -> Result<u64, PatternError> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(PatternError::TooLong);
        }
        Ok(size_of_ast(&ast::parse::Parser::new().parse(pattern).map_err(Box::new)?))
    }

    /// The text that it was made from.
    pub fn source(&self) -> &str {
        let whole = self.regex.as_str();
        &whole[OPENING.len()..whole.len() - CLOSING.len()]
    }

    /// Adds the most that the match can have taken to `steps`.
    pub(super) fn matches(&self, value: &str, steps: &mut u64) -> bool {
        *steps += self.size * value.len() as u64;
        self.regex.is_match(value)
    }
}

/// The parser bounds the depth of the tree.
fn size_of_ast(ast: &Ast) -> u64 {
    let sum = |parts: &[Ast]| parts.iter().map(size_of_ast).sum();
    let size = match ast {
        Ast::Concat(concat) => sum(&concat.asts),
        Ast::Alternation(alternation) => sum(&alternation.asts),
        Ast::Group(group) => size_of_ast(&group.ast),
        Ast::Repetition(repetition) => {
            use RepetitionRange::{AtLeast, Bounded, Exactly};
            let times = match repetition.op.kind {
                RepetitionKind::Range(Exactly(times) | AtLeast(times) | Bounded(_, times)) => times,
                _ => 1,
            };
            size_of_ast(&repetition.ast) * u64::from(times.max(1))
        }
        Ast::ClassBracketed(class) => size_of_set(&class.kind),
        Ast::ClassPerl(class) => size_of_perl_class(class),
        Ast::ClassUnicode(_) => WIDE_CLASS,
        _ => 1,
    };
    // Far past any limit, and too small for a sum or a product to overflow.
    size.clamp(1, u32::MAX.into())
}

fn size_of_set(set: &ClassSet) -> u64 {
    match set {
        ClassSet::Item(item) => size_of_item(item),
        ClassSet::BinaryOp(both) => size_of_set(&both.lhs) + size_of_set(&both.rhs),
    }
}

fn size_of_item(item: &ClassSetItem) -> u64 {
    match item {
        ClassSetItem::Union(union) => union.items.iter().map(size_of_item).sum(),
        ClassSetItem::Range(range) if !range.end.c.is_ascii() => WIDE_CLASS,
        ClassSetItem::Ascii(class) if class.negated => WIDE_CLASS,
        ClassSetItem::Perl(class) => size_of_perl_class(class),
        ClassSetItem::Unicode(_) => WIDE_CLASS,
        ClassSetItem::Bracketed(class) => WIDE_CLASS + size_of_set(&class.kind),
        _ => 1,
    }
}

fn size_of_perl_class(class: &ast::ClassPerl) -> u64 {
    if class.negated || class.kind == ClassPerlKind::Word { WIDE_CLASS } else { WIDE_CLASS / 10 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patterns_size_has_its_repeats_written_out() {
        for (pattern, size) in [
            ("rack-[0-9]+", 6),
            (r"node\d{3}|db", 21),
            (r"(?:(?:.?){30}){30}", 900),
            (r"[\w-]*", 51),
            ("((a{4000000000}){4000000000}){4000000000}", u32::MAX.into()),
        ] {
            assert_eq!(Pattern::size(pattern).unwrap(), size, "{pattern}");
        }
    }
}
