//! The grammar of expressions, which appear in template arguments and in `decltype`.

use super::node::{Id, Kind};
use super::operators;
use super::parser::{Parser, Rule};

/// The types whose literals need no cast.
const LITERALS: [(&str, &str); 6] = [("i", "%"), ("j", "%u"), ("l", "%l"), ("m", "%ul"), ("x", "%ll"), ("y", "%ull")];

impl<'a> Parser<'a> {
    /// The forms that are a code and then a fixed series of parts.
    const FORMS: &'a [(&'static str, (Kind<'a>, &'a [Rule<'a>]))] = &[
        ("cl", (Kind::Pattern("$(%)"), &[Self::callee, Self::expressions])),
        ("ix", (Kind::Pattern("$[%]"), &[Self::expression, Self::expression])),
        ("qu", (Kind::Pattern("$?$ : $"), &[Self::expression, Self::expression, Self::expression])),
        // The outer parentheses keep it from closing a list of template arguments.
        ("gt", (Kind::Pattern("($>$)"), &[Self::expression, Self::expression])),
        ("ad", (Kind::Pattern("&$"), &[Self::addressed])),
        ("pp_", (Kind::Pattern("++$"), &[Self::expression])),
        ("mm_", (Kind::Pattern("--$"), &[Self::expression])),
        ("pp", (Kind::Pattern("$++"), &[Self::expression])),
        ("mm", (Kind::Pattern("$--"), &[Self::expression])),
        ("cv", (Kind::Pattern("(%)$"), &[Self::type_, Self::converted])),
        ("sc", (Kind::Pattern("static_cast<%>(%)"), &[Self::type_, Self::expression])),
        ("dc", (Kind::Pattern("dynamic_cast<%>(%)"), &[Self::type_, Self::expression])),
        ("cc", (Kind::Pattern("const_cast<%>(%)"), &[Self::type_, Self::expression])),
        ("rc", (Kind::Pattern("reinterpret_cast<%>(%)"), &[Self::type_, Self::expression])),
        ("st", (Kind::Pattern("sizeof (%)"), &[Self::type_])),
        ("sz", (Kind::Pattern("sizeof $"), &[Self::expression])),
        ("at", (Kind::Pattern("alignof (%)"), &[Self::type_])),
        ("az", (Kind::Pattern("alignof $"), &[Self::expression])),
        ("ti", (Kind::Pattern("typeid (%)"), &[Self::type_])),
        ("te", (Kind::Pattern("typeid (%)"), &[Self::expression])),
        ("nx", (Kind::Pattern("noexcept(%)"), &[Self::expression])),
        ("tw", (Kind::Pattern("throw $"), &[Self::expression])),
        ("tr", (Kind::Pattern("throw"), &[])),
        ("gs", (Kind::Pattern("::%"), &[Self::expression])),
        ("dn", (Kind::Pattern("~%"), &[Self::type_])),
        ("sp", (Kind::Expansion, &[Self::expression])),
        ("sZ", (Kind::PackSize, &[Self::expression])),
        ("sP", (Kind::Pattern("sizeof...(%)"), &[Self::arguments])),
        ("il", (Kind::Primary("{%}"), &[Self::expressions])),
        ("tl", (Kind::Primary("%{%}"), &[Self::type_, Self::expressions])),
        ("di", (Kind::Pattern(".%=$"), &[Self::identifier, Self::expression])),
        ("dx", (Kind::Pattern("[%]=$"), &[Self::expression, Self::expression])),
        ("dX", (Kind::Pattern("[% ... %]=$"), &[Self::expression, Self::expression, Self::expression])),
        ("fpT", (Kind::Primary("this"), &[])),
        ("fp", (Kind::Primary("{parm#%}"), &[Self::parameter_number])),
        ("fl", (Kind::Pattern("(...%$)"), &[Self::sign, Self::expression])),
        ("u", (Kind::Pattern("%(%)"), &[Self::identifier, Self::arguments])),
        ("rq", (Kind::Pattern("requires {%}"), &[Self::requirements])),
        (
            "rQ",
            (
                Kind::Pattern("requires (%) {%}"),
                &[|parser| parser.repeated(Kind::List, Self::type_, "_"), Self::requirements],
            ),
        ),
    ];

    pub fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| {
            if let Some((kind, rules)) = parser.eat_any(Self::FORMS) {
                return parser.sequence(kind, rules);
            }
            match (parser.peek(0), parser.peek(1)) {
                (b'L', _) => parser.literal(),
                (b'T', _) => parser.template_parameter(),
                (b's', b'r') => parser.scoped_name(),
                (b'0'..=b'9', _) | (b'o', b'n') => {
                    let name = parser.name_in(None)?;
                    parser.with_any_arguments(name)
                }
                (b'f', _) => parser.fold_or_outer_parameter(),
                (b'n', b'w' | b'a') => parser.new_expression(),
                _ => parser.operation(),
            }
        })
    }

    fn expressions(&mut self) -> Option<Id> {
        self.repeated(Kind::List, Self::expression, "E")
    }

    fn arguments(&mut self) -> Option<Id> {
        self.repeated(Kind::List, Self::template_argument, "E")
    }

    fn converted(&mut self) -> Option<Id> {
        if self.eat("_") { self.expressions() } else { self.expression() }
    }

    /// A function that is called is shown without its type.
    fn callee(&mut self) -> Option<Id> {
        let callee = self.expression()?;
        Some(if self.nodes[callee].kind == Kind::Encoding { self.nodes[callee].parts[0] } else { callee })
    }

    /// So is a member whose address is taken, unless it has qualifiers.
    fn addressed(&mut self) -> Option<Id> {
        let operand = self.expression()?;
        let node = &self.nodes[operand];
        let is_plain_member = node.kind == Kind::Encoding
            && self.nodes[node.parts[0]].kind == Kind::Scoped
            && self.nodes[self.nodes[node.parts[1]].parts[2]].kind == Kind::Text("");
        Some(if is_plain_member { node.parts[0] } else { operand })
    }

    fn parameter_number(&mut self) -> Option<Id> {
        self.qualifiers();
        self.ordinal()
    }

    fn sign(&mut self) -> Option<Id> {
        let (sign, _) = operators::find(self.take(2)?)?;
        Some(self.text(sign))
    }

    fn operation(&mut self) -> Option<Id> {
        let (text, operands) = operators::find(self.take(2)?)?;
        let (sign, first) = (self.text(text), self.expression()?);
        if operands == 1 {
            let pattern = if text.starts_with(char::is_alphabetic) { "% $" } else { "%$" };
            return Some(self.add(Kind::Pattern(pattern), [sign, first]));
        }
        let second = self.expression()?;
        Some(self.add(Kind::Pattern("$%$"), [first, sign, second]))
    }

    fn fold_or_outer_parameter(&mut self) -> Option<Id> {
        let code = self.take(2)?;
        if !self.digits().is_empty() {
            self.expect("p")?;
            return self.sequence(Kind::Primary("{parm#%}"), &[Self::parameter_number]);
        }
        let (sign, first) = (self.sign()?, self.expression()?);
        if code == "fr" {
            return Some(self.add(Kind::Pattern("($%...)"), [first, sign]));
        }
        let second = self.expression()?;
        Some(self.add(Kind::Pattern("($%...%$)"), [first, sign, sign, second]))
    }

    fn new_expression(&mut self) -> Option<Id> {
        self.take(2)?;
        let (place, made) = (self.repeated(Kind::List, Self::expression, "_")?, self.type_()?);
        let initializer = if self.eat("E") {
            self.text("")
        } else if self.eat("pi") {
            self.sequence(Kind::Pattern("(%)"), &[Self::expressions])?
        } else {
            self.expression()?
        };
        let pattern = if self.nodes[place].parts.is_empty() { "new %%%" } else { "new (%) %%" };
        Some(self.add(Kind::Pattern(pattern), [place, made, initializer]))
    }

    fn requirements(&mut self) -> Option<Id> {
        let requirement = |parser: &mut Self| match parser.take(1)? {
            "T" => parser.type_(),
            "Q" => parser.expression(),
            "X" => {
                let expression = parser.expression();
                parser.eat("N");
                if parser.eat("R") {
                    parser.name()?;
                }
                expression
            }
            _ => None,
        };
        self.repeated(Kind::List, requirement, "E")
    }

    /// A name that depends on a template parameter, such as `T::value`.
    fn scoped_name(&mut self) -> Option<Id> {
        self.take(2)?;
        let is_path = self.peek(0).is_ascii_digit() && !self.has_old_scopes;
        let scope = if is_path { self.path(false)? } else { self.type_()? };
        let name = self.name_in(Some(scope))?;
        self.with_any_arguments(name)
    }

    fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding(true);
        }
        if let Some(truth) = self.eat_any(&[("b0E", "false"), ("b1E", "true")]) {
            return Some(self.text(truth));
        }
        if let Some(pattern) = self.eat_any(&LITERALS) {
            return self.sequence(Kind::Pattern(pattern), &[Self::value]);
        }
        // A floating-point value is given by its bytes.
        let pattern = if b"fdeg".contains(&self.peek(0)) { "(%)[%]" } else { "(%)%" };
        let of_type = self.type_()?;
        if self.eat("E") {
            return Some(of_type);
        }
        let value = self.value()?;
        Some(self.add(Kind::Pattern(pattern), [of_type, value]))
    }

    fn value(&mut self) -> Option<Id> {
        let sign = if self.eat("n") { "-" } else { "" };
        let digits = self.take_while(|&byte| byte != b'E');
        self.expect("E")?;
        Some(self.joined(&[sign, digits]))
    }
}
