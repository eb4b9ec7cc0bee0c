//! The built-in vendor names.
//!
//! In a table, a line with a name and its description is followed by one indented line for each
//! encoding: its terms, then the tags of the cores that have it.

use std::sync::LazyLock;

use super::families::{FAMILIES, Family};

const TABLES: [&str; 2] = [include_str!("amd.txt"), include_str!("intel.txt")];

pub struct VendorEvent {
    pub name: &'static str,
    pub description: &'static str,
    /// Terms, and the tags that they hold for.
    encodings: Vec<(&'static str, &'static str)>,
}

static EVENTS: LazyLock<Vec<VendorEvent>> = LazyLock::new(|| {
    let mut events: Vec<VendorEvent> = Vec::new();
    for line in TABLES.iter().flat_map(|table| table.lines()).filter(|line| !line.starts_with('#')) {
        let Some((first, rest)) = line.trim_start().split_once(' ') else { continue };
        match events.last_mut() {
            Some(event) if line.starts_with(' ') => event.encodings.push((first, rest)),
            _ => events.push(VendorEvent { name: first, description: rest.trim(), encodings: Vec::new() }),
        }
    }
    events
});

impl VendorEvent {
    fn terms_for(&self, tag: &str) -> Option<&'static str> {
        self.encodings.iter().find(|(_, tags)| tags.split(' ').any(|own| own == tag)).map(|&(terms, _)| terms)
    }
}

impl Family {
    /// Those that any kind of its cores has.
    pub fn events(&self) -> impl Iterator<Item = &'static VendorEvent> {
        EVENTS.iter().filter(|event| self.tags.iter().any(|tag| event.terms_for(tag).is_some()))
    }

    /// The terms of a name in lower case, on one of its PMUs.
    pub fn terms_of(&self, name: &str, pmu: &str) -> Option<&'static str> {
        EVENTS.iter().find(|event| event.name == name)?.terms_for(self.tag_of(pmu)?)
    }
}

pub fn families_with(name: &str) -> Vec<&'static Family> {
    FAMILIES.iter().filter(|family| family.events().any(|event| event.name == name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_listed_once_and_every_tag_belongs_to_a_family() {
        for event in EVENTS.iter() {
            assert_eq!(EVENTS.iter().filter(|other| other.name == event.name).count(), 1, "{}", event.name);
            assert!(!event.encodings.is_empty(), "{}", event.name);
            for tag in event.encodings.iter().flat_map(|(_, tags)| tags.split_whitespace()) {
                assert!(FAMILIES.iter().any(|family| family.tags.contains(&tag)), "{}: {tag}", event.name);
            }
        }
    }
}
