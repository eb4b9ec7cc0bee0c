//! The parts of a parsed symbol.

/// An index into the symbol's nodes. A node's parts always come before it.
pub(super) type Id = usize;

pub(super) struct Node<'a> {
    pub kind: Kind<'a>,
    pub parts: Vec<Id>,
}

/// Each variant's comment lists its parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind<'a> {
    Identifier(&'a str),
    /// A built-in type, or an operator's sign.
    Text(&'a str),
    Number(usize),
    /// One part for each `%` and `$`. A `$` is an operand, which gets parentheses unless it is a plain name.
    Pattern(&'static str),
    /// The same, for what needs no parentheses as an operand.
    Primary(&'static str),
    /// The scope and the name.
    Scoped,
    /// A name in `std` that has a code of its own.
    Abbreviation,
    /// The function, and the name that is declared in it.
    Local,
    /// The name and its ABI tag.
    Tagged,
    /// A C++20 module's name.
    Module,
    /// The name and its module.
    Attached,
    /// The name and the list of arguments.
    Template,
    /// The class's name. The text is `~` for a destructor.
    Structor(&'static str),
    /// The type that the operator converts to.
    Conversion,
    /// The list of parameter types, and the lambda's number.
    Lambda,
    /// Any number, with commas between them.
    List,
    /// The arguments of one variadic parameter.
    Pack,
    /// What is repeated for each argument of a pack.
    Expansion,
    /// What names the pack.
    PackSize,
    /// A template parameter, by position.
    Parameter(usize),
    /// The type.
    Qualified(Qualifiers),
    /// The type that `*`, `&` or `&&` follows.
    Pointer(&'static str),
    /// The member's type, and the class.
    MemberPointer,
    /// The element type and the size.
    Array,
    /// The return type, the list of parameter types, and what follows them, such as ` const`.
    Function,
    /// A function's name and type.
    Encoding,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Qualifiers(pub u8);

impl Qualifiers {
    /// By bit, each one's code and text, in the order in which they are printed.
    pub const ALL: [(&str, &str); 3] = [("K", " const"), ("V", " volatile"), ("r", " restrict")];

    pub fn words(self) -> impl Iterator<Item = &'static str> {
        Self::ALL.into_iter().enumerate().filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, (_, word))| word)
    }
}

/// The name without the functions that it is local to.
pub(super) fn innermost<'a, 'b>(nodes: &'b [Node<'a>], mut name: Id) -> &'b Node<'a> {
    while nodes[name].kind == Kind::Local {
        name = nodes[name].parts[1];
    }
    &nodes[name]
}
