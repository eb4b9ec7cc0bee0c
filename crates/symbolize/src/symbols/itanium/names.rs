//! The grammar of names, and of whole symbols.

use super::node::{Id, Kind, innermost};
use super::operators;
use super::parser::{Parser, Rule};

/// Each one's code, its template, and that template's arguments.
const ABBREVIATIONS: [(&str, (&str, &str)); 6] = [
    ("a", ("allocator", "")),
    ("b", ("basic_string", "")),
    ("s", ("basic_string", "char, std::char_traits<char>, std::allocator<char>")),
    ("i", ("basic_istream", "char, std::char_traits<char>")),
    ("o", ("basic_ostream", "char, std::char_traits<char>")),
    ("d", ("basic_iostream", "char, std::char_traits<char>")),
];

impl<'a> Parser<'a> {
    /// All of a symbol up to its function's type.
    pub fn symbol(&mut self) -> Option<Id> {
        self.nested(|parser| if matches!(parser.peek(0), b'T' | b'G') { parser.special_name() } else { parser.name() })
    }

    /// What follows the function's type, or `None` if that type does not parse.
    pub fn skip_signature(&mut self) -> Option<&'a str> {
        while !matches!(self.peek(0), 0 | b'.') {
            self.type_()?;
        }
        Some(self.rest)
    }

    /// What the compiler makes for a function, a class or a variable.
    fn special_name(&mut self) -> Option<Id> {
        let table: [(&str, (&str, usize, Rule<'a>)); 14] = [
            ("Th", ("non-virtual thunk to %", 1, Self::symbol)),
            ("Tv", ("virtual thunk to %", 2, Self::symbol)),
            ("Tc", ("covariant return thunk to %", 0, Self::covariant_target)),
            ("TH", ("TLS init function for %", 0, Self::name)),
            ("TW", ("TLS wrapper function for %", 0, Self::name)),
            ("TV", ("vtable for %", 0, Self::type_)),
            ("TT", ("VTT for %", 0, Self::type_)),
            ("TI", ("typeinfo for %", 0, Self::type_)),
            ("TS", ("typeinfo name for %", 0, Self::type_)),
            ("TA", ("template parameter object for %", 0, Self::template_argument)),
            ("GV", ("guard variable for %", 0, Self::name)),
            ("GA", ("hidden alias for %", 0, Self::symbol)),
            ("GTt", ("transaction clone for %", 0, Self::symbol)),
            ("GTn", ("non-transaction clone for %", 0, Self::symbol)),
        ];
        if self.eat("GIW") {
            let module = self.module()?;
            return Some(self.add(Kind::Pattern("initializer for module %"), [module]));
        }
        let (pattern, offsets, rule) = self.eat_any(&table)?;
        self.skip_offsets(offsets)?;
        self.sequence(Kind::Pattern(pattern), &[rule])
    }

    fn covariant_target(&mut self) -> Option<Id> {
        for _ in 0..2 {
            let offsets = self.eat_any(&[("h", 1), ("v", 2)])?;
            self.skip_offsets(offsets)?;
        }
        self.symbol()
    }

    fn skip_offsets(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| {
            self.eat("n");
            self.index(10).map(drop)
        })
    }

    /// A function with its type, or a variable, within another name. It takes the closing `E`.
    pub fn encoding(&mut self, shows_return_type: bool) -> Option<Id> {
        let (name, qualifiers) = match self.peek(0) {
            b'T' | b'G' => (self.symbol()?, None),
            _ => self.qualified_name()?,
        };
        if self.eat("E") {
            return Some(name);
        }
        let returned = if self.has_return_type(name) { Some(self.type_()?) } else { None };
        let parameters = self.parameters()?;
        if self.eat("Q") {
            self.expression()?;
        }
        self.expect("E")?;
        let nothing = self.text("");
        let returned = returned.filter(|_| shows_return_type).unwrap_or(nothing);
        let function = self.add(Kind::Function, [returned, parameters, qualifiers.unwrap_or(nothing)]);
        Some(self.add(Kind::Encoding, [name, function]))
    }

    fn has_return_type(&self, name: Id) -> bool {
        let name = innermost(&self.nodes, name);
        name.kind == Kind::Template
            && !matches!(self.nodes[self.last_part(name.parts[0])].kind, Kind::Structor(_) | Kind::Conversion)
    }

    /// `c` of `a::b<int>::c[abi:x]<int>`.
    fn last_part(&self, mut name: Id) -> Id {
        loop {
            let node = &self.nodes[name];
            name = match node.kind {
                Kind::Scoped | Kind::Local => node.parts[1],
                Kind::Template | Kind::Tagged | Kind::Attached | Kind::Abbreviation => node.parts[0],
                _ => return name,
            };
        }
    }

    pub fn name(&mut self) -> Option<Id> {
        Some(self.qualified_name()?.0)
    }

    /// A name, and for a member function what follows its parameters, such as ` const`.
    fn qualified_name(&mut self) -> Option<(Id, Option<Id>)> {
        self.nested(|parser| {
            if parser.eat("N") {
                parser.eat("H");
                let qualifiers = parser.qualifiers();
                let mut words: Vec<_> = qualifiers.words().collect();
                words.extend(parser.eat_any(&[("R", " &"), ("O", " &&")]));
                let words = (!words.is_empty()).then(|| parser.joined(&words));
                return Some((parser.path(true)?, words));
            }
            if parser.eat("Z") {
                return parser.local_name();
            }
            let is_in_std = parser.rest.starts_with("St");
            let start = if parser.peek(0) == b'S' { Some(parser.substitution()?) } else { None };
            let name = match start {
                Some(known) if !is_in_std && parser.nodes[known].kind != Kind::Module => known,
                scope => {
                    let name = parser.name_in(scope)?;
                    if parser.peek(0) == b'I' { parser.substitutable(name) } else { name }
                }
            };
            Some((parser.with_any_arguments(name)?, None))
        })
    }

    /// Names within names, and the closing `E`.
    pub fn path(&mut self, is_substitutable: bool) -> Option<Id> {
        let mut path = None;
        while !self.eat("E") {
            let part = match (self.peek(0), self.peek(1)) {
                (b'S', _) if path.is_none() => {
                    path = Some(self.substitution()?);
                    continue;
                }
                // It follows the variable whose initializer holds a lambda.
                (b'M', _) => {
                    self.take(1)?;
                    continue;
                }
                (b'D', b't' | b'T') => self.decltype()?,
                (b'T', _) => self.template_parameter()?,
                (b'I', _) => self.with_any_arguments(path?)?,
                _ => self.name_in(path)?,
            };
            if is_substitutable && self.peek(0) != b'E' {
                self.substitutable(part);
            }
            path = Some(part);
        }
        path
    }

    fn local_name(&mut self) -> Option<(Id, Option<Id>)> {
        let mut function = self.encoding(false)?;
        if self.peek(0) == b'd' && matches!(self.peek(1), b'_' | b'0'..=b'9') {
            self.take(1)?;
            let number = self.ordinal()?;
            function = self.add(Kind::Pattern("%::{default arg#%}"), [function, number]);
        }
        let (name, qualifiers) =
            if self.eat("s") { (self.text("string literal"), None) } else { self.qualified_name()? };
        self.skip_discriminator();
        Some((self.add(Kind::Local, [function, name]), qualifiers))
    }

    /// It numbers the things of one name within a function.
    fn skip_discriminator(&mut self) {
        if self.peek(0) == b'_' && self.peek(1).is_ascii_digit() {
            self.take(2);
        } else if self.peek(2).is_ascii_digit() && self.eat("__") {
            self.digits();
            self.eat("_");
        }
    }

    /// One name with no `::` in it, joined to its scope.
    pub fn name_in(&mut self, scope: Option<Id>) -> Option<Id> {
        let (scope, mut module) = match scope {
            Some(module) if self.nodes[module].kind == Kind::Module => (None, Some(module)),
            _ => (scope, None),
        };
        if self.peek(0) == b'S' {
            module = Some(self.substitution()?);
        } else if self.eat("W") {
            module = Some(self.module()?);
        }
        self.eat("F");
        let mut name = self.unqualified_name(scope)?;
        if let Some(module) = module {
            name = self.add(Kind::Attached, [name, module]);
        }
        name = self.with_any_tags(name)?;
        Some(scope.map_or(name, |scope| self.add(Kind::Scoped, [scope, name])))
    }

    /// A module's name, after its first `W`.
    fn module(&mut self) -> Option<Id> {
        let name = self.identifier()?;
        let mut module = self.add(Kind::Module, [name]);
        self.substitutable(module);
        while let Some(pattern) = self.eat_any(&[("WP", "%:%"), ("W", "%.%")]) {
            let part = self.identifier()?;
            let longer = self.add(Kind::Pattern(pattern), [module, part]);
            module = self.add(Kind::Module, [longer]);
            self.substitutable(module);
        }
        Some(module)
    }

    fn unqualified_name(&mut self, scope: Option<Id>) -> Option<Id> {
        if self.eat("L") {
            let name = self.identifier();
            self.skip_discriminator();
            name
        } else if self.eat("Ut") {
            self.sequence(Kind::Pattern("{unnamed type#%}"), &[Self::ordinal])
        } else if self.eat("Ul") {
            while self.skip_parameter_declaration()? {}
            let parameters = self.parameters()?;
            self.expect("E")?;
            let number = self.ordinal()?;
            Some(self.add(Kind::Lambda, [parameters, number]))
        } else if self.eat("DC") {
            let names = self.repeated(Kind::List, Self::identifier, "E")?;
            Some(self.add(Kind::Pattern("[%]"), [names]))
        } else if self.eat("CI") {
            self.take(1)?;
            let base = self.type_()?;
            Some(self.add(Kind::Structor(""), [self.last_part(base)]))
        } else if let Some(sign) = self.eat_any(&[("C", ""), ("D", "~")]) {
            self.take(1).filter(|variant| ("0"..="5").contains(variant))?;
            Some(self.add(Kind::Structor(sign), [self.last_part(scope?)]))
        } else if self.peek(0).is_ascii_digit() {
            self.identifier()
        } else {
            self.operator_name()
        }
    }

    fn operator_name(&mut self) -> Option<Id> {
        self.eat("on");
        if self.eat("cv") {
            let outer = std::mem::replace(&mut self.is_in_conversion, true);
            let name = self.sequence(Kind::Conversion, &[Self::type_]);
            self.is_in_conversion = outer;
            return name;
        }
        let pattern = match self.take(2)?.as_bytes() {
            b"li" => "operator\"\" %",
            [b'v', b'0'..=b'9'] => "operator %",
            code => {
                let (sign, _) = operators::find(str::from_utf8(code).ok()?)?;
                let pattern = if sign.starts_with(char::is_alphabetic) { "operator %" } else { "operator%" };
                let sign = self.text(sign);
                return Some(self.add(Kind::Pattern(pattern), [sign]));
            }
        };
        self.sequence(Kind::Pattern(pattern), &[Self::identifier])
    }

    pub fn identifier(&mut self) -> Option<Id> {
        let length = self.digits().parse().ok().filter(|&length| length > 0)?;
        let name = self.take(length)?;
        Some(
            self.add(Kind::Identifier(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name }), []),
        )
    }

    fn with_any_tags(&mut self, mut name: Id) -> Option<Id> {
        while self.eat("B") {
            let tag = self.identifier()?;
            name = self.add(Kind::Tagged, [name, tag]);
        }
        Some(name)
    }

    /// A reference to an earlier part of the symbol, or to a well-known name in `std`.
    pub fn substitution(&mut self) -> Option<Id> {
        self.expect("S")?;
        if self.eat("t") {
            return Some(self.text("std"));
        }
        let Some((template, arguments)) = self.eat_any(&ABBREVIATIONS) else {
            let index = self.index(36)?;
            return self.substitutions.get(index).copied();
        };
        let parts = [self.text("std"), self.text(template)];
        let mut name = self.add(Kind::Scoped, parts);
        if !arguments.is_empty() {
            let arguments = self.text(arguments);
            name = self.add(Kind::Template, [name, arguments]);
        }
        name = self.add(Kind::Abbreviation, [name]);
        let tagged = self.with_any_tags(name)?;
        Some(if tagged == name { name } else { self.substitutable(tagged) })
    }
}
