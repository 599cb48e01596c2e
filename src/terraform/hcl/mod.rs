//! The one door to the HCL parser.

mod outline;

use anyhow::{Result, anyhow, ensure};
use hcl_edit::expr::Expression;
use hcl_edit::structure::Body;
use hcl_edit::template::{Element, Template};

pub use outline::{Excerpt, excerpts};

use crate::{fs, ui};

pub const SIZE_LIMIT: u64 = 16 * fs::MIB;

/// Parses text that `fs::decode` has cleaned. The parser refuses more than 64 levels of nesting or
/// 128 chained operators, so no input overflows the stack. An error never quotes the text, which
/// may hold a secret.
pub fn parse(text: &str) -> Result<Body> {
    ensure!(text.len() as u64 <= SIZE_LIMIT, "larger than the limit of {}", ui::size(SIZE_LIMIT));
    hcl_edit::parser::parse_body(text).map_err(|error| anyhow!("line {}: {}", error.location().line(), error.message()))
}

/// The text of an expression that needs no variables or functions.
pub fn constant(expression: &Expression) -> Option<String> {
    match expression {
        Expression::String(text) => Some(text.to_string()),
        Expression::Number(number) => Some(number.value().to_string()),
        Expression::Parenthesis(inner) => constant(inner.inner()),
        Expression::StringTemplate(template) => constant_template(template),
        Expression::HeredocTemplate(heredoc) => constant_template(&heredoc.template),
        Expression::Conditional(choice) => {
            constant(if choice.cond_expr.as_bool()? { &choice.true_expr } else { &choice.false_expr })
        }
        _ => None,
    }
}

fn constant_template(template: &Template) -> Option<String> {
    let part = |element: &Element| match element {
        Element::Literal(text) => Some(text.to_string()),
        Element::Interpolation(interpolation) => constant(&interpolation.expr),
        Element::Directive(_) => None,
    };
    template.iter().map(part).collect()
}
