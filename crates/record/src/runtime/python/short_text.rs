//! Writes an object of a built-in type much as `repr` does, but briefly, and without running any of its code.

use sampler_walker::memory::Memory;

use super::objects::{Object, Objects, flag};

const MOST_CHARACTERS: usize = 60;
const MOST_ITEMS: usize = 6;
/// A list within a list is shown, and one within that is not.
const MOST_NESTING: u32 = 2;
/// An int's digits have 30 bits.
const MOST_DIGITS: u64 = 4;

impl<M: Memory> Objects<'_, M> {
    /// Any other object is written as its type, such as `<Tensor>`.
    pub(super) fn short_text(&mut self, object: Object) -> String {
        self.nested_text(object, MOST_NESTING)
    }

    fn nested_text(&mut self, object: Object, nesting: u32) -> String {
        let Some(class) = self.type_of(object) else { return "<unreadable>".to_owned() };
        let Some(name) = self.type_name(class) else { return "<unreadable>".to_owned() };
        let is_built_in = self.type_flags(class).is_some_and(|flags| flags & flag::HEAP_TYPE == 0);
        is_built_in.then(|| self.built_in_text(object, &name, nesting)).flatten().unwrap_or_else(|| format!("<{name}>"))
    }

    fn built_in_text(&mut self, object: Object, type_name: &str, nesting: u32) -> Option<String> {
        let (layout, at) = (&self.runtime.layout, &self.runtime.objects);
        let more = |length: u64, shown: usize| if length > shown as u64 { "…" } else { "" };
        Some(match type_name {
            "NoneType" => "None".to_owned(),
            "bool" => if self.magnitude(object)? == 0 { "False" } else { "True" }.to_owned(),
            "int" => self.int(object)?.to_string(),
            "float" => format!("{:?}", f64::from_bits(self.field(object, at.header_bytes)?)),
            "str" => {
                let (length, text) =
                    (self.field(object, layout.string_length)?, self.string_up_to(object, 4 * MOST_CHARACTERS as u64)?);
                let escaped =
                    |letter: char| if letter == '"' { letter.into() } else { letter.escape_debug().to_string() };
                format!(
                    "'{}{}'",
                    text.chars().take(MOST_CHARACTERS).map(escaped).collect::<String>(),
                    more(length, MOST_CHARACTERS)
                )
            }
            "bytes" => {
                let length = self.field(object, layout.object_size)?;
                let start = self.raw(object, layout.bytes_data, length.min(MOST_CHARACTERS as u64))?;
                format!("b'{}{}'", start.escape_ascii(), more(length, MOST_CHARACTERS))
            }
            "list" | "tuple" if nesting > 0 => {
                let length = self.field(object, layout.object_size)?;
                let (array, offset) = if type_name == "list" {
                    (Object(self.field(object, at.list_items)?), 0)
                } else {
                    (object, layout.tuple_items)
                };
                let items = (0..length.min(MOST_ITEMS as u64)).map(|index| {
                    let item = self.pointer(array, u64::from(offset) + 8 * index)?;
                    Some(self.nested_text(item, nesting - 1))
                });
                let items = listed(items.collect::<Option<_>>()?, length);
                if type_name == "list" {
                    format!("[{items}]")
                } else {
                    format!("({items}{})", if length == 1 { "," } else { "" })
                }
            }
            "dict" if nesting > 0 => {
                let (length, first) = (self.field(object, layout.object_size)?, self.first_items(object, MOST_ITEMS)?);
                let mut text = |item| self.nested_text(item, nesting - 1);
                let pairs = first.into_iter().map(|(key, value)| format!("{}: {}", text(key), text(value)));
                format!("{{{}}}", listed(pairs.collect(), length))
            }
            "list" | "tuple" | "dict" | "bytearray" => {
                format!("<{type_name} of {}>", self.field(object, layout.object_size)?)
            }
            "set" | "frozenset" => format!("<{type_name} of {}>", self.field(object, at.set_used)?),
            _ => return None,
        })
    }

    /// `None` if it is too large.
    fn int(&mut self, object: Object) -> Option<i128> {
        let at = &self.runtime.objects;
        let size = self.field(object, self.runtime.layout.object_size)?.cast_signed();
        // From 3.12 the low bits have the sign, and before that the size is negative.
        let is_negative = if at.int_size_shift == 0 { size < 0 } else { size & 3 == 2 };
        let count = Some(size.unsigned_abs() >> at.int_size_shift).filter(|&count| count <= MOST_DIGITS)?;
        let digits = self.raw(object, at.int_digits, 4 * count)?;
        let magnitude =
            digits.as_chunks().0.iter().rfold(0, |high, &digit| high << 30 | i128::from(u32::from_le_bytes(digit)));
        Some(if is_negative { -magnitude } else { magnitude })
    }
}

fn listed(mut items: Vec<String>, length: u64) -> String {
    items.extend((length > items.len() as u64).then(|| format!("… {} more", length - items.len() as u64)));
    items.join(", ")
}
