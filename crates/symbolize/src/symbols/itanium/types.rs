//! The grammar of types and of template arguments.

use super::node::{Id, Kind, Qualifiers};
use super::parser::Parser;

const BUILT_IN: &[(&str, &str)] = &[
    ("v", "void"),
    ("i", "int"),
    ("b", "bool"),
    ("c", "char"),
    ("a", "signed char"),
    ("h", "unsigned char"),
    ("s", "short"),
    ("t", "unsigned short"),
    ("j", "unsigned int"),
    ("l", "long"),
    ("m", "unsigned long"),
    ("x", "long long"),
    ("y", "unsigned long long"),
    ("n", "__int128"),
    ("o", "unsigned __int128"),
    ("f", "float"),
    ("d", "double"),
    ("e", "long double"),
    ("g", "__float128"),
    ("w", "wchar_t"),
    ("z", "..."),
    ("Da", "auto"),
    ("Dc", "decltype(auto)"),
    ("Dn", "decltype(nullptr)"),
    ("Du", "char8_t"),
    ("Ds", "char16_t"),
    ("Di", "char32_t"),
    ("Dh", "half"),
    ("Df", "decimal32"),
    ("Dd", "decimal64"),
    ("De", "decimal128"),
    ("DF16b", "std::bfloat16_t"),
];

/// The codes that one type follows.
const MODIFIERS: [(&str, Kind<'_>); 6] = [
    ("P", Kind::Pointer("*")),
    ("R", Kind::Pointer("&")),
    ("O", Kind::Pointer("&&")),
    ("C", Kind::Pattern("% _Complex")),
    ("G", Kind::Pattern("% _Imaginary")),
    ("Dp", Kind::Expansion),
];

impl<'a> Parser<'a> {
    pub fn type_(&mut self) -> Option<Id> {
        self.nested(|parser| {
            if let Some(name) = parser.eat_any(BUILT_IN) {
                return Some(parser.text(name));
            }
            if let Some(pattern) =
                parser.eat_any(&[("DF", "_Float%"), ("DB", "_BitInt(%)"), ("DU", "unsigned _BitInt(%)")])
            {
                let bits = parser.size()?;
                let pattern = parser.eat_any(&[("_", pattern), ("x", "_Float%x")])?;
                return Some(parser.add(Kind::Pattern(pattern), [bits]));
            }
            let known = parser.nodes.len();
            let parsed = parser.compound_type()?;
            // A mere reference to an earlier type gets no number of its own.
            let is_reference = parsed < known || parser.nodes[parsed].kind == Kind::Abbreviation;
            Some(if is_reference { parsed } else { parser.substitutable(parsed) })
        })
    }

    fn compound_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers();
        if matches!((self.peek(0), self.peek(1)), (b'F', _) | (b'D', b'o' | b'O' | b'w' | b'x')) {
            self.function_type(qualifiers)
        } else if qualifiers != Qualifiers::default() {
            self.sequence(Kind::Qualified(qualifiers), &[Self::type_])
        } else if let Some(kind) = self.eat_any(&MODIFIERS) {
            self.sequence(kind, &[Self::type_])
        } else if let Some(kind) = self.eat_any(&[("A", Kind::Array), ("Dv", Kind::Pattern("% __vector(%)"))]) {
            if kind != Kind::Array {
                self.eat("_");
            }
            let size = self.size()?;
            self.expect("_")?;
            let element = self.type_()?;
            Some(self.add(kind, [element, size]))
        } else if self.eat("M") {
            let (class, member) = (self.type_()?, self.type_()?);
            Some(self.add(Kind::MemberPointer, [member, class]))
        } else if self.peek(1).is_ascii_digit() && self.eat("U") {
            let (qualifier, qualified) = (self.simple_name()?, self.type_()?);
            Some(self.add(Kind::Pattern("% %"), [qualified, qualifier]))
        } else if self.eat("u") {
            self.simple_name()
        } else if let Some(pattern) = self.eat_any(&[("Dk", "% auto"), ("DK", "% decltype(auto)")]) {
            self.sequence(Kind::Pattern(pattern), &[Self::name])
        } else if self.peek(0) == b'D' {
            self.decltype()
        } else if self.eat("Ts") || self.eat("Tu") || self.eat("Te") || self.peek(0) != b'T' {
            self.name()
        } else {
            self.parameter_type()
        }
    }

    /// A template parameter, which may itself be a template.
    fn parameter_type(&mut self) -> Option<Id> {
        let parameter = self.template_parameter()?;
        if self.peek(0) != b'I' {
            return Some(parameter);
        }
        let (rest, substitutions) = (self.rest, self.substitutions.len());
        self.substitutable(parameter);
        let is_in_conversion = self.is_in_conversion;
        let template = self.with_any_arguments(parameter);
        if is_in_conversion && self.peek(0) != b'I' {
            self.rest = rest;
            self.substitutions.truncate(substitutions);
            return Some(parameter);
        }
        template
    }

    /// Of an array, which may have none.
    fn size(&mut self) -> Option<Id> {
        let digits = self.digits();
        if digits.is_empty() && self.peek(0) != b'_' { self.expression() } else { Some(self.text(digits)) }
    }

    pub fn decltype(&mut self) -> Option<Id> {
        let pattern = self.eat_any(&[("Dt", "decltype (%)"), ("DT", "decltype (%)")])?;
        self.sequence(Kind::Pattern(pattern), &[Self::expression]).filter(|_| self.eat("E"))
    }

    pub fn qualifiers(&mut self) -> Qualifiers {
        let present = Qualifiers::ALL.iter().enumerate().rev().filter(|(_, (code, _))| self.eat(code));
        Qualifiers(present.map(|(bit, _)| 1 << bit).sum())
    }

    pub fn joined(&mut self, words: &[&'a str]) -> Id {
        words.iter().fold(self.text(""), |before, word| {
            let word = self.text(word);
            self.add(Kind::Pattern("%%"), [before, word])
        })
    }

    fn function_type(&mut self, qualifiers: Qualifiers) -> Option<Id> {
        let exceptions = if self.eat("DO") {
            self.sequence(Kind::Pattern(" noexcept(%)"), &[Self::expression]).filter(|_| self.eat("E"))?
        } else if self.eat("Dw") {
            self.sequence(Kind::Pattern(" throw(%)"), &[|parser| parser.repeated(Kind::List, Self::type_, "E")])?
        } else {
            let text = if self.eat("Do") { " noexcept" } else { "" };
            self.text(text)
        };
        let mut words: Vec<_> = self.eat_any(&[("Dx", " transaction_safe")]).into_iter().collect();
        self.expect("F")?;
        self.eat("Y");
        let (returned, parameters) = (self.type_()?, self.parameters()?);
        words.extend(qualifiers.words());
        words.push(self.eat_any(&[("E", ""), ("RE", " &"), ("OE", " &&")])?);
        let words = self.joined(&words);
        let after = self.add(Kind::Pattern("%%"), [exceptions, words]);
        Some(self.add(Kind::Function, [returned, parameters, after]))
    }

    pub fn parameters(&mut self) -> Option<Id> {
        let mut types = Vec::new();
        while !matches!((self.peek(0), self.peek(1)), (b'E' | b'Q', _) | (b'R' | b'O', b'E')) {
            types.push(self.type_()?);
        }
        if matches!(types[..], [only] if self.nodes[only].kind == Kind::Text("void")) {
            types.clear();
        }
        Some(self.add(Kind::List, types))
    }

    pub fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        if self.eat("L") {
            self.index(10)?;
        }
        let position = self.index(10)?;
        Some(self.add(Kind::Parameter(position), []))
    }

    /// An identifier, with any template arguments.
    pub fn simple_name(&mut self) -> Option<Id> {
        let name = self.identifier()?;
        self.with_any_arguments(name)
    }

    pub fn with_any_arguments(&mut self, name: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let outer = std::mem::take(&mut self.is_in_conversion);
        let mut arguments = Vec::new();
        while !self.eat("E") {
            if self.eat("Q") {
                self.expression()?;
            } else {
                arguments.push(self.template_argument()?);
            }
        }
        self.is_in_conversion = outer;
        let arguments = self.add(Kind::List, arguments);
        Some(self.add(Kind::Template, [name, arguments]))
    }

    pub fn template_argument(&mut self) -> Option<Id> {
        while self.skip_parameter_declaration()? {}
        if self.eat("X") {
            self.expression().filter(|_| self.eat("E"))
        } else if self.eat("J") || self.eat("I") {
            self.nested(|parser| parser.repeated(Kind::Pack, Self::template_argument, "E"))
        } else if self.peek(0) == b'L' {
            self.expression()
        } else {
            self.type_()
        }
    }

    /// Says whether there was one. It tells overloads apart, and is no part of the name.
    pub fn skip_parameter_declaration(&mut self) -> Option<bool> {
        if self.peek(0) != b'T' || !b"ynktp".contains(&self.peek(1)) {
            return Some(false);
        }
        self.nested(|parser| {
            match parser.take(2)? {
                "Tn" => drop(parser.type_()?),
                "Tk" => drop(parser.name()?),
                "Tp" => drop(parser.skip_parameter_declaration()?),
                "Tt" => {
                    while parser.skip_parameter_declaration()? {}
                    parser.expect("E")?;
                }
                _ => {}
            }
            Some(true)
        })
    }
}
