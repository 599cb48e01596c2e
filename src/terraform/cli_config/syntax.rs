//! HCL 1 and its JSON form, which CLI config files use and which the HCL 2 parser rejects.
//!
//! These files hold tokens, so an error gives a line and never quotes it.

use anyhow::{Result, anyhow};

use crate::fs::Stray;

pub const DEPTH_LIMIT: usize = 32;

/// `a "b" { c = 1 }` and `{"a": {"b": {"c": 1}}}` give the same tree. Keys may repeat.
#[derive(Debug, PartialEq, Eq)]
pub enum Node {
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    /// The entries of a map, or of each map in a list, which is how JSON repeats a block.
    pub fn entries(&self) -> Vec<(&str, &Node)> {
        match self {
            Self::Text(_) => Vec::new(),
            Self::List(items) => items.iter().flat_map(Self::entries).collect(),
            Self::Map(entries) => entries.iter().map(|(key, value)| (key.as_str(), value)).collect(),
        }
    }

    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Node> {
        self.entries().into_iter().filter(move |(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }

    pub fn text<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).last()?.as_text()
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Node] {
        match self {
            Self::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }
}

pub fn parse(text: &str) -> Result<Node> {
    let mut parser = Parser { rest: text };
    parser.document().map_err(|cause| {
        let line = text[..text.len() - parser.rest.len()].matches('\n').count() + 1;
        match parser.rest.chars().next().and_then(Stray::of) {
            Some(Stray { name, fix, .. }) => anyhow!("line {line}: it has {name}; {fix}"),
            None => anyhow!("line {line}: {cause}; correct the syntax there"),
        }
    })
}

type Parsed<T> = Result<T, &'static str>;

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn document(&mut self) -> Parsed<Node> {
        let root = if self.peek()? == Some('{') { self.value(0)? } else { self.entries(0)? };
        if self.peek()?.is_some() { Err("unexpected text after the end") } else { Ok(root) }
    }

    fn entries(&mut self, depth: usize) -> Parsed<Node> {
        let mut entries = Vec::new();
        while !matches!(self.peek()?, None | Some('}')) {
            entries.push(self.entry(depth)?);
            self.eat(',')?;
        }
        Ok(Node::Map(entries))
    }

    fn entry(&mut self, depth: usize) -> Parsed<(String, Node)> {
        check_depth(depth)?;
        let key = self.word()?;
        if self.eat('=')? || self.eat(':')? || self.peek()? == Some('{') {
            return Ok((key, self.value(depth + 1)?));
        }
        Ok((key, Node::Map(vec![self.entry(depth + 1)?])))
    }

    fn value(&mut self, depth: usize) -> Parsed<Node> {
        check_depth(depth)?;
        if self.eat('{')? {
            let map = self.entries(depth)?;
            return if self.eat('}')? { Ok(map) } else { Err("a { is never closed") };
        }
        if self.eat('[')? {
            let mut items = Vec::new();
            while !self.eat(']')? {
                items.push(self.value(depth + 1)?);
                self.eat(',')?;
            }
            return Ok(Node::List(items));
        }
        Ok(Node::Text(if self.rest.starts_with("<<") { self.heredoc()? } else { self.word()? }))
    }

    fn word(&mut self) -> Parsed<String> {
        if self.eat('"')? {
            return self.string();
        }
        let length = self.rest.find(|c: char| !c.is_alphanumeric() && !"_-+.".contains(c));
        match self.take(length.unwrap_or(self.rest.len())) {
            "" => Err("expected a name or a value"),
            word => Ok(word.to_owned()),
        }
    }

    fn string(&mut self) -> Parsed<String> {
        let mut text = String::new();
        // Inside ${…} a quote does not end the string.
        let mut braces = 0usize;
        loop {
            let c = self.next().ok_or("a string is never closed")?;
            match c {
                '"' if braces == 0 => return Ok(text),
                '\n' if braces == 0 => return Err("a string is never closed"),
                '\\' => text.push(self.escape().ok_or("a string has an invalid \\ escape")?),
                _ => {
                    braces += usize::from(c == '{' && (braces > 0 || text.ends_with('$')));
                    braces -= usize::from(c == '}' && braces > 0);
                    text.push(c);
                }
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let digits = match self.next()? {
            'n' => return Some('\n'),
            'r' => return Some('\r'),
            't' => return Some('\t'),
            'x' => 2,
            'u' => 4,
            'U' => 8,
            other => return Some(other),
        };
        let code = u32::from_str_radix(self.rest.get(..digits)?, 16).ok()?;
        self.take(digits);
        Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    fn heredoc(&mut self) -> Parsed<String> {
        let marker = self.line().trim_start_matches(['<', '-']).trim();
        let mut text = String::new();
        while !self.rest.is_empty() {
            match self.line() {
                line if line.trim() == marker => return Ok(text),
                line => text.push_str(line),
            }
        }
        Err("a heredoc is never closed")
    }

    /// The next character that is not space or comment.
    fn peek(&mut self) -> Parsed<Option<char>> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.line();
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or("a comment is never closed")?.1;
            } else {
                return Ok(self.rest.chars().next());
            }
        }
    }

    fn eat(&mut self, wanted: char) -> Parsed<bool> {
        Ok(self.peek()? == Some(wanted) && self.next().is_some())
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.take(c.len_utf8());
        Some(c)
    }

    fn line(&mut self) -> &'a str {
        self.take(self.rest.find('\n').map_or(self.rest.len(), |end| end + 1))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }
}

fn check_depth(depth: usize) -> Parsed<()> {
    if depth > DEPTH_LIMIT { Err("nested more than 32 levels deep") } else { Ok(()) }
}
