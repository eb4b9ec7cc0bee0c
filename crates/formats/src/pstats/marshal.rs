//! The part of Python's marshal format that profiles use.

use anyhow::{Result, bail, ensure};
use sampler_profile::intern::Interner;

/// On a type's code: later values may refer to this one by its number.
pub const REMEMBERED: u8 = 0x80;
/// A profile nests five deep, and a script's code twice for each level of its functions.
const DEEPEST_NESTING: usize = 128;
/// `python -m profile` has the whole script's code object in place of one function's name.
const NAME_OF_CODE: &[u8] = b"<script>";

#[derive(Clone, Copy)]
pub enum Value {
    /// `None`, a truth value, or a container that is still being read.
    Other,
    Number(f64),
    /// An index into [`Document::texts`].
    Text(u32),
    Tuple(Items),
    /// Keys and values in turn.
    Dictionary(Items),
}

/// Containers point into one list, so a reference to one costs nothing however large it is.
#[derive(Clone, Copy)]
pub struct Items {
    start: u32,
    end: u32,
}

pub struct Document<'a> {
    pub texts: Interner<&'a [u8]>,
    items: Vec<Value>,
    remembered: Vec<Value>,
    bytes: &'a [u8],
    pub offset: usize,
    /// Whether code objects are those of Python 3.11 and later, once one has been seen.
    has_new_code: Option<bool>,
}

impl<'a> Document<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<(Self, Value)> {
        let mut document = Self {
            texts: Interner::default(),
            items: vec![],
            remembered: vec![],
            bytes,
            offset: 0,
            has_new_code: None,
        };
        let top = document.value(0)?;
        Ok((document, top))
    }

    pub fn items(&self, items: Items) -> &[Value] {
        &self.items[items.start as usize..items.end as usize]
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let Some(taken) = self.bytes[self.offset..].get(..length) else {
            bail!("the pstats data is cut off at byte {}; copy or write the file again", self.bytes.len());
        };
        self.offset += length;
        Ok(taken)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into()?)
    }

    fn length(&mut self, is_short: bool) -> Result<usize> {
        Ok(if is_short { self.take(1)?[0].into() } else { u32::from_le_bytes(self.array()?) as usize })
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        let (start, code) = (self.offset, self.take(1)?[0]);
        let damaged = |cause: &str| format!("byte {start}: {cause}, so the pstats data is damaged; write it again");
        ensure!(depth < DEEPEST_NESTING, damaged("values nest too deeply"));
        let slot = self.remembered.len();
        if code & REMEMBERED != 0 {
            self.remembered.push(Value::Other);
        }
        let value = match code & !REMEMBERED {
            b'N' | b'T' | b'F' | b'.' | b'S' => Value::Other,
            b'y' => self.take(16).map(|_complex| Value::Other)?,
            b':' => self.skip(3, depth).map(|_slice| Value::Other)?,
            b'c' => {
                self.skip_code(depth)?;
                Value::Text(self.texts.insert_full(NAME_OF_CODE).0 as u32)
            }
            b'i' => Value::Number(i32::from_le_bytes(self.array()?).into()),
            b'g' => Value::Number(f64::from_le_bytes(self.array()?)),
            b'l' => Value::Number(self.long_integer()?),
            kind @ (b'z' | b'Z' | b'a' | b'A' | b'u' | b't' | b's') => {
                let length = self.length(matches!(kind, b'z' | b'Z'))?;
                let text = self.take(length)?;
                Value::Text(self.texts.insert_full(text).0 as u32)
            }
            kind @ (b')' | b'(' | b'[' | b'<' | b'>') => {
                let items = (0..self.length(kind == b')')?).map(|_| self.value(depth + 1)).collect::<Result<_>>()?;
                Value::Tuple(self.store(items))
            }
            b'{' | b'}' => {
                let mut items = Vec::new();
                while self.bytes.get(self.offset) != Some(&b'0') {
                    items.extend([self.value(depth + 1)?, self.value(depth + 1)?]);
                }
                self.offset += 1;
                Value::Dictionary(self.store(items))
            }
            b'r' => {
                let number = self.length(false)?;
                let Some(&value) = self.remembered.get(number) else { bail!(damaged("a reference leads nowhere")) };
                value
            }
            _ => bail!(damaged(&format!("no profile holds a value of type {code:#04x}"))),
        };
        if code & REMEMBERED != 0 {
            self.remembered[slot] = value;
        }
        Ok(value)
    }

    fn skip(&mut self, count: usize, depth: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.value(depth + 1).map(drop))
    }

    /// Five integers, eight values, the first line and two tables; before Python 3.11, six integers
    /// and one table. A module's flags, the sixth integer, never look like the start of bytes.
    fn skip_code(&mut self, depth: usize) -> Result<()> {
        self.take(20)?;
        let is_at_bytes = self.bytes.get(self.offset).is_some_and(|code| code & !REMEMBERED == b's');
        let is_new = *self.has_new_code.get_or_insert(is_at_bytes);
        self.take(if is_new { 0 } else { 4 })?;
        self.skip(8, depth)?;
        self.take(4)?;
        self.skip(if is_new { 2 } else { 1 }, depth)
    }

    /// A signed count of digits, and then 15 bits in each, lowest first.
    fn long_integer(&mut self) -> Result<f64> {
        let count = i32::from_le_bytes(self.array()?);
        let digits = self.take(2 * count.unsigned_abs() as usize)?.as_chunks().0.iter().rev();
        let size = digits.fold(0.0, |higher, &digit| higher * 32768.0 + f64::from(u16::from_le_bytes(digit)));
        Ok(size.copysign(count.into()))
    }

    fn store(&mut self, items: Vec<Value>) -> Items {
        let start = self.items.len() as u32;
        self.items.extend(items);
        Items { start, end: self.items.len() as u32 }
    }
}

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn start_dictionary(&mut self) {
        self.0.push(b'{');
    }

    pub fn end_dictionary(&mut self) {
        self.0.push(b'0');
    }

    pub fn start_tuple(&mut self, length: u8) {
        self.0.extend([b')', length]);
    }

    pub fn text(&mut self, text: &str) {
        self.0.push(b'u');
        self.0.extend((text.len() as u32).to_le_bytes());
        self.0.extend(text.as_bytes());
    }

    pub fn float(&mut self, number: f64) {
        self.0.push(b'g');
        self.0.extend(number.to_le_bytes());
    }

    pub fn integer(&mut self, number: u64) {
        if let Ok(small) = i32::try_from(number) {
            self.0.push(b'i');
            return self.0.extend(small.to_le_bytes());
        }
        let digits = (number.ilog2() + 1).div_ceil(15);
        self.0.push(b'l');
        self.0.extend(digits.to_le_bytes());
        self.0.extend((0..digits).flat_map(|digit| ((number >> (15 * digit)) as u16 & 0x7fff).to_le_bytes()));
    }
}
