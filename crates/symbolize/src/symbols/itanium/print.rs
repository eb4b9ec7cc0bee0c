//! Prints a parsed symbol.
//!
//! A type is printed in two halves, because C++ puts a declarator within it: `int (*` and `)(char)`.
//! A template parameter is looked up only now, because one back-reference can mean the first parameter
//! of one template here and of another there.

use super::Budget;
use super::node::{Id, Kind, Node, Qualifiers, innermost};

/// A node, and the index of the scope that gives its template parameters their arguments.
type Bound = (Id, Option<usize>);

struct Printer<'a> {
    nodes: &'a [Node<'a>],
    text: String,
    max_bytes: usize,
    budget: Budget,
    /// Each is a list of template arguments, bound to the scope around it.
    scopes: Vec<Bound>,
    /// Which argument of a pack is being expanded.
    pack_index: Option<usize>,
    /// Among a lambda's parameters, a template parameter is an `auto`.
    is_in_lambda: bool,
    /// The arguments of the template whose name is being printed, which a conversion operator refers to.
    own_arguments: Option<Id>,
    /// How many more lists of template arguments may open within the current one.
    levels: usize,
    /// Where a list last ended in an empty pack. `c++filt` writes `>>` there, and elsewhere `> >`.
    empty_pack_at: usize,
}

/// `None` if it does not fit in `max_bytes`, or refers to an argument that is not there.
pub(super) fn print(nodes: &[Node<'_>], name: Id, levels: usize, max_bytes: usize) -> Option<String> {
    let (text, budget, scopes, pack_index, is_in_lambda, own_arguments, empty_pack_at) = Default::default();
    let mut printer = Printer {
        nodes,
        text,
        max_bytes,
        budget,
        scopes,
        pack_index,
        is_in_lambda,
        own_arguments,
        levels,
        empty_pack_at,
    };
    printer.whole((name, None)).map(|()| printer.text)
}

impl<'a> Printer<'a> {
    fn write(&mut self, text: &str) -> Option<()> {
        (self.text.len() + text.len() <= self.max_bytes).then(|| self.text.push_str(text))
    }

    fn kind(&self, (node, _): Bound) -> Kind<'a> {
        self.nodes[node].kind
    }

    fn part(&self, (node, scope): Bound, index: usize) -> Bound {
        (self.nodes[node].parts[index], scope)
    }

    fn enter_scope(&mut self, arguments: Option<Id>, outer: Option<usize>) -> Option<usize> {
        let Some(arguments) = arguments else { return outer };
        self.scopes.push((arguments, outer));
        Some(self.scopes.len() - 1)
    }

    fn argument(&self, position: usize, scope: Option<usize>) -> Option<Bound> {
        let (arguments, outer) = self.scopes[scope?];
        Some((*self.nodes[arguments].parts.get(position)?, outer))
    }

    /// Replaces a template parameter by its argument.
    fn resolved(&mut self, mut at: Bound) -> Option<Bound> {
        while let (Kind::Parameter(position), false) = (self.kind(at), self.is_in_lambda) {
            self.budget.step()?;
            at = self.argument(position, at.1)?;
            if let (Kind::Pack, Some(index)) = (self.kind(at), self.pack_index) {
                at.0 = *self.nodes[at.0].parts.get(index)?;
            }
        }
        Some(at)
    }

    /// A type without its qualifiers, and those.
    fn unqualified(&mut self, at: Bound) -> Option<(Bound, Qualifiers)> {
        let (mut at, mut all) = (self.resolved(at)?, Qualifiers::default());
        while let Kind::Qualified(qualifiers) = self.kind(at) {
            self.budget.step()?;
            all.0 |= qualifiers.0;
            at = self.resolved(self.part(at, 0))?;
        }
        Some((at, all))
    }

    /// What a pointer or reference is to, and its sign. A reference to a reference is one reference.
    fn pointee(&mut self, at: Bound, mut sign: &'static str) -> Option<(Bound, &'static str)> {
        let mut target = self.resolved(self.part(at, 0))?;
        while let (Kind::Pointer(inner @ ("&" | "&&")), "&" | "&&") = (self.kind(target), sign) {
            self.budget.step()?;
            (target, sign) = (self.resolved(self.part(target, 0))?, sign.min(inner));
        }
        Some((target, sign))
    }

    /// What opens the declarator of a pointer to this type. It is empty unless that needs parentheses.
    fn opening(&mut self, target: Bound) -> Option<&'static str> {
        let (target, _) = self.unqualified(target)?;
        Some(match self.kind(target) {
            Kind::Function => "(",
            Kind::Array => " (",
            _ => "",
        })
    }

    fn has_right_half(&mut self, mut at: Bound) -> Option<bool> {
        loop {
            self.budget.step()?;
            at = self.resolved(at)?;
            match self.kind(at) {
                Kind::Pointer(_) | Kind::MemberPointer | Kind::Qualified(_) => at = self.part(at, 0),
                kind => return Some(matches!(kind, Kind::Function | Kind::Array)),
            }
        }
    }

    fn whole(&mut self, at: Bound) -> Option<()> {
        self.left(at)?;
        self.right(at)
    }

    /// After a failure the printer is not used again, so nothing needs to be restored.
    fn left(&mut self, at: Bound) -> Option<()> {
        self.budget.enter()?;
        let at = self.resolved(at)?;
        match self.kind(at) {
            Kind::Qualified(_) => {
                let (plain, qualifiers) = self.unqualified(at)?;
                self.left(plain)?;
                qualifiers.words().try_for_each(|word| self.write(word))
            }
            Kind::Pointer(sign) => {
                let (target, sign) = self.pointee(at, sign)?;
                self.left(target)?;
                let opening = self.opening(target)?;
                self.write(opening)?;
                self.write(sign)
            }
            Kind::MemberPointer => {
                self.left(self.part(at, 0))?;
                let opening = self.opening(self.part(at, 0))?;
                self.write(if opening.is_empty() { " " } else { opening })?;
                self.whole(self.part(at, 1))?;
                self.write("::*")
            }
            Kind::Array => self.left(self.part(at, 0)),
            Kind::Function => {
                let returned = self.part(at, 0);
                self.left(returned)?;
                let is_joined = self.kind(returned) == Kind::Text("") || self.has_right_half(returned)?;
                self.write(if is_joined { "" } else { " " })
            }
            _ => self.undivided(at),
        }?;
        self.budget.leave();
        Some(())
    }

    fn right(&mut self, mut at: Bound) -> Option<()> {
        loop {
            self.budget.step()?;
            at = self.resolved(at)?;
            let kind = self.kind(at);
            let inner = match kind {
                Kind::Pointer(sign) => self.pointee(at, sign)?.0,
                Kind::MemberPointer | Kind::Qualified(_) | Kind::Array | Kind::Function => self.part(at, 0),
                _ => return Some(()),
            };
            self.budget.enter()?;
            match kind {
                Kind::Array => self.pattern(if self.text.ends_with(']') { "[%]" } else { " [%]" }, at, 1)?,
                Kind::Function => self.pattern("(%)%", at, 1)?,
                Kind::Qualified(_) => {}
                _ if self.opening(inner)?.is_empty() => {}
                _ => self.write(")")?,
            }
            self.budget.leave();
            at = inner;
        }
    }

    /// All that has no right half.
    fn undivided(&mut self, at: Bound) -> Option<()> {
        match self.kind(at) {
            Kind::Identifier(text) | Kind::Text(text) => self.write(text),
            Kind::Number(number) => self.write(&number.to_string()),
            Kind::Parameter(position) => self.write(&format!("auto:{}", position + 1)),
            Kind::Pattern(pattern) | Kind::Primary(pattern) => self.pattern(pattern, at, 0),
            Kind::Scoped | Kind::Local => self.pattern("%::%", at, 0),
            Kind::Tagged => self.pattern("%[abi:%]", at, 0),
            Kind::Module | Kind::Abbreviation => self.pattern("%", at, 0),
            Kind::Attached => self.pattern("%@%", at, 0),
            Kind::Structor(sign) => self.write(sign).and_then(|()| self.pattern("%", at, 0)),
            Kind::Template => self.template(at),
            Kind::Conversion => {
                let scope = self.enter_scope(self.own_arguments, at.1);
                self.pattern("operator %", (at.0, scope), 0)
            }
            Kind::Lambda => {
                let outer = std::mem::replace(&mut self.is_in_lambda, true);
                self.pattern("{lambda(%)#%}", at, 0).map(|()| self.is_in_lambda = outer)
            }
            Kind::List | Kind::Pack => {
                self.separated(self.nodes[at.0].parts.len(), |printer, index| printer.whole(printer.part(at, index)))
            }
            Kind::Expansion => self.expansion(at),
            Kind::PackSize => {
                let size = self.pack_size(self.part(at, 0))?;
                self.write(&size.unwrap_or(0).to_string())
            }
            Kind::Encoding => {
                let name = innermost(self.nodes, self.part(at, 0).0);
                let scope = self.enter_scope((name.kind == Kind::Template).then(|| name.parts[1]), at.1);
                let function = self.part((at.0, scope), 1);
                self.left(function)?;
                self.whole(self.part(at, 0))?;
                self.right(function)
            }
            Kind::Qualified(_) | Kind::Pointer(_) | Kind::MemberPointer | Kind::Array | Kind::Function => None,
        }
    }

    /// Fills in the node's parts, from the one at `index` on.
    fn pattern(&mut self, mut pattern: &str, at: Bound, mut index: usize) -> Option<()> {
        while let Some(gap) = pattern.find(['%', '$']) {
            self.write(&pattern[..gap])?;
            let part = self.part(at, index);
            let is_bare = pattern[gap..].starts_with('%')
                || matches!(self.kind(part), Kind::Identifier(_) | Kind::Scoped | Kind::Primary(_));
            self.write(if is_bare { "" } else { "(" })?;
            self.whole(part)?;
            self.write(if is_bare { "" } else { ")" })?;
            (pattern, index) = (&pattern[gap + 1..], index + 1);
        }
        self.write(pattern)
    }

    fn template(&mut self, at: Bound) -> Option<()> {
        let outer = self.own_arguments.replace(self.part(at, 1).0);
        self.whole(self.part(at, 0))?;
        self.own_arguments = outer;
        self.write(if self.text.ends_with('<') { " <" } else { "<" })?;
        if self.levels == 0 {
            return self.write("...>");
        }
        self.levels -= 1;
        self.whole(self.part(at, 1))?;
        self.levels += 1;
        self.write(if self.text.ends_with('>') && self.text.len() != self.empty_pack_at { " >" } else { ">" })
    }

    /// An empty pack takes no comma.
    fn separated(&mut self, count: usize, mut item: impl FnMut(&mut Self, usize) -> Option<()>) -> Option<()> {
        let start = self.text.len();
        for index in 0..count {
            let before = self.text.len();
            self.write(if before > start { ", " } else { "" })?;
            let after = self.text.len();
            item(self, index)?;
            if self.text.len() == after && after > before {
                self.text.truncate(before);
                self.empty_pack_at = before;
            }
        }
        Some(())
    }

    fn expansion(&mut self, at: Bound) -> Option<()> {
        let repeated = self.part(at, 0);
        let Some(size) = self.pack_size(repeated)? else { return self.pattern("$...", at, 0) };
        let outer = self.pack_index;
        self.separated(size, |printer, index| {
            printer.pack_index = Some(index);
            printer.whole(repeated)
        })?;
        self.pack_index = outer;
        Some(())
    }

    /// The size of the first pack that the node refers to, if it refers to one.
    fn pack_size(&mut self, (node, scope): Bound) -> Option<Option<usize>> {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            let Node { kind, parts } = &self.nodes[node];
            match *kind {
                Kind::Parameter(position) if !self.is_in_lambda => {
                    if let Some(pack) = self.argument(position, scope).filter(|&found| self.kind(found) == Kind::Pack) {
                        return Some(Some(self.nodes[pack.0].parts.len()));
                    }
                }
                // Their parameters are their own.
                Kind::Expansion | Kind::Lambda | Kind::Encoding => {}
                _ => {
                    parts.iter().try_for_each(|_| self.budget.step())?;
                    pending.extend(parts.iter().rev());
                }
            }
        }
        Some(None)
    }
}
