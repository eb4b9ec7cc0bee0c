//! The parser's state, and the tokens of the grammar. Its rules are in `names`, `types` and `expressions`.

use super::Budget;
use super::node::{Id, Kind, Node};

pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub nodes: Vec<Node<'a>>,
    /// What `S_`, `S0_` and so on refer to.
    pub substitutions: Vec<Id>,
    /// Older versions of GCC wrote `sr1A1x` for `A::x`, where the ABI has `sr1AE1x`. Only trying both tells.
    pub has_old_scopes: bool,
    /// Within a conversion operator's type, template arguments may be the operator's own.
    pub is_in_conversion: bool,
    budget: Budget,
}

pub(super) type Rule<'a> = fn(&mut Parser<'a>) -> Option<Id>;

impl<'a> Parser<'a> {
    pub fn new(rest: &'a str, has_old_scopes: bool) -> Self {
        let (nodes, substitutions, budget) = Default::default();
        Self { rest, nodes, substitutions, has_old_scopes, is_in_conversion: false, budget }
    }

    /// Every cycle of the grammar passes through this.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.budget.enter()?;
        let parsed = rule(self);
        self.budget.leave();
        parsed
    }

    /// 0 past the end.
    pub fn peek(&self, ahead: usize) -> u8 {
        self.rest.as_bytes().get(ahead).copied().unwrap_or(0)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    /// The value of the first entry whose token comes next.
    pub fn eat_any<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(token, _)| self.eat(token)).map(|&(_, value)| value)
    }

    pub fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(bytes)?;
        self.rest = rest;
        Some(taken)
    }

    pub fn take_while(&mut self, is_wanted: fn(&u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(is_wanted).count()).unwrap_or_default()
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(u8::is_ascii_alphanumeric);
        self.expect("_")?;
        if digits.is_empty() { Some(0) } else { Some(u32::from_str_radix(digits, radix).ok()? as usize + 1) }
    }

    /// The same, as a node that counts from 1.
    pub fn ordinal(&mut self) -> Option<Id> {
        let number = self.index(10)? + 1;
        Some(self.add(Kind::Number(number), []))
    }

    pub fn add(&mut self, kind: Kind<'a>, parts: impl Into<Vec<Id>>) -> Id {
        self.nodes.push(Node { kind, parts: parts.into() });
        self.nodes.len() - 1
    }

    pub fn text(&mut self, text: &'a str) -> Id {
        self.add(Kind::Text(text), [])
    }

    /// A node whose parts are what `rules` parse, one after another.
    pub fn sequence(&mut self, kind: Kind<'a>, rules: &[Rule<'a>]) -> Option<Id> {
        let mut parts = Vec::new();
        for rule in rules {
            parts.push(rule(self)?);
        }
        Some(self.add(kind, parts))
    }

    /// A node whose parts are what `rule` parses, up to the token `end`.
    pub fn repeated(&mut self, kind: Kind<'a>, rule: Rule<'a>, end: &str) -> Option<Id> {
        let mut parts = Vec::new();
        while !self.eat(end) {
            parts.push(rule(self)?);
        }
        Some(self.add(kind, parts))
    }

    pub fn substitutable(&mut self, node: Id) -> Id {
        self.substitutions.push(node);
        node
    }
}
