//! perf's syntax for events: `name`, `name:modifiers` and `name/terms/modifiers`, in comma lists.

use anyhow::{Context, Result, bail, ensure};

/// `key=value`, or a bare key: a flag, or an event's name.
#[derive(Clone, Debug)]
pub struct Term {
    /// In lower case.
    pub key: String,
    pub value: Option<String>,
    written: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Level(u8),
    Highest,
}

#[derive(Debug)]
pub struct Spelling {
    /// An event's name, or a PMU's.
    pub head: String,
    pub has_slashes: bool,
    /// Those that pick the event, so not `period`, `freq` or `name`.
    pub terms: Vec<Term>,
    pub period: Option<u64>,
    pub frequency: Option<u64>,
    label: Option<String>,
    modifiers: String,
}

impl Term {
    pub fn flag(key: &str) -> Self {
        Self { key: key.to_owned(), value: None, written: key.to_owned() }
    }

    pub fn number(&self) -> Result<u64> {
        let Some(value) = &self.value else { return Ok(1) };
        let parsed = match value.to_lowercase().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => value.parse(),
        };
        parsed.ok().with_context(|| format!("`{}` needs a 64-bit number; write one like 100 or 0x1c2", self.written))
    }

    fn rate(&self) -> Result<u64> {
        let number = self.number()?;
        ensure!(
            self.value.is_some() && number.cast_signed() > 0,
            "`{}` is out of range; give {}= a number from 1 to 2^63 - 1",
            self.written,
            self.key
        );
        Ok(number)
    }
}

pub fn parse_terms(text: &str) -> Result<Vec<Term>> {
    let terms = text.split(',').map(str::trim).filter(|term| !term.is_empty());
    terms
        .map(|written| {
            let (key, value) = written.split_once('=').map_or((written, None), |(key, value)| (key, Some(value)));
            ensure!(!key.is_empty() && value != Some(""), "`{written}` is half a term; write NAME=VALUE");
            let value = value.map(|value| value.trim().to_owned());
            Ok(Term { key: key.trim().to_lowercase(), value, written: written.to_owned() })
        })
        .collect()
}

/// Splits at the commas that are not between slashes.
pub fn split_list(text: &str) -> Result<Vec<&str>> {
    ensure!(
        !text.contains(['{', '}']),
        "{text} is a group, and each event is sampled on its own; list the events without the braces"
    );
    let mut between_slashes = false;
    let events: Vec<_> = text
        .split(|character| {
            between_slashes ^= character == '/';
            character == ',' && !between_slashes
        })
        .map(str::trim)
        .collect();
    ensure!(!events.contains(&""), "an event's name is missing in `{text}`; `sampler events` lists the names");
    Ok(events)
}

impl Spelling {
    pub fn parse(text: &str) -> Result<Self> {
        let (head, terms, modifiers) = match text.splitn(3, '/').collect::<Vec<_>>()[..] {
            [head, terms, modifiers] => (head, Some(terms), modifiers.strip_prefix(':').unwrap_or(modifiers)),
            [_, _] => bail!("the closing slash is missing; write {text}/"),
            // Any other colon is part of the name, as in libpfm4's `EVENT:UMASK`.
            _ => match text.rsplit_once(':') {
                Some((head, modifiers)) if modifiers.chars().all(is_modifier) => (head, None, modifiers),
                _ => (text, None, ""),
            },
        };
        check_modifiers(modifiers)?;
        ensure!(!head.is_empty(), "the event's name is missing; `sampler events` lists the names");
        let mut spelling = Self {
            head: head.to_owned(),
            has_slashes: terms.is_some(),
            terms: Vec::new(),
            period: None,
            frequency: None,
            label: None,
            modifiers: modifiers.to_owned(),
        };
        for term in parse_terms(terms.unwrap_or(""))? {
            match term.key.as_str() {
                "period" => spelling.period = Some(term.rate()?),
                "freq" => spelling.frequency = Some(term.rate()?),
                "name" => {
                    let label = term.value.as_deref().unwrap_or("").trim_matches('\'');
                    ensure!(!label.is_empty(), "`name` has no value; write name=LABEL");
                    spelling.label = Some(label.to_owned());
                }
                _ => spelling.terms.push(term),
            }
        }
        ensure!(spelling.period.is_none() || spelling.frequency.is_none(), "period= and freq= conflict; give one");
        Ok(spelling)
    }

    /// The spelling without its rate. `ibs_op//` keeps its slashes, since it would not resolve without them.
    pub fn column_name(&self, head_is_pmu: bool) -> String {
        let Self { head, modifiers, .. } = self;
        let terms: Vec<_> = self.terms.iter().map(|term| term.written.as_str()).collect();
        match &self.label {
            Some(label) => label.clone(),
            None if head_is_pmu || !terms.is_empty() => format!("{head}/{}/{modifiers}", terms.join(",")),
            None if modifiers.is_empty() => head.clone(),
            None => format!("{head}:{modifiers}"),
        }
    }

    pub fn in_user(&self) -> bool {
        self.modifiers.contains('u') || !self.modifiers.contains('k')
    }

    pub fn in_kernel(&self) -> bool {
        self.modifiers.contains('k') || !self.modifiers.contains('u')
    }

    pub fn precision(&self) -> Precision {
        if self.modifiers.contains('P') {
            Precision::Highest
        } else {
            Precision::Level(self.modifiers.matches('p').count() as u8)
        }
    }
}

fn is_modifier(letter: char) -> bool {
    "ukpP".contains(letter)
}

pub fn check_modifiers(modifiers: &str) -> Result<()> {
    if let Some(letter) = modifiers.chars().find(|&letter| !is_modifier(letter)) {
        bail!("`{letter}` is not a supported modifier; use u (user), k (kernel), or p, pp, ppp or P (precise)");
    }
    ensure!(modifiers.matches('p').count() <= 3, "there are three levels of precision; use p, pp, ppp or P");
    Ok(())
}
