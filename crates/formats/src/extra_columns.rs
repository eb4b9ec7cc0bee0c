//! The columns that tables have beyond self and total: one for each event, and the ratios.

use sampler_profile::columns::Columns;
use sampler_profile::entries::{Entry, Grain};
use sampler_profile::view::View;
use sampler_profile::{Event, Role, ShownAs};

pub(super) struct ExtraColumns<'a> {
    view: &'a View<'a>,
    /// `None` for a plain profile of time, whose one event would only repeat its samples.
    columns: Option<Columns<'a>>,
}

impl<'a> ExtraColumns<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        let is_count = matches!(view.event.role, Role::Instructions | Role::Other);
        let is_shown_as_is = view.event.unit.is_empty() || view.event.shown_as == ShownAs::Weight;
        let is_plain = view.profile.events.len() == 1 && (!is_count || is_shown_as_is);
        Self { view, columns: (!is_plain).then(|| Columns::new(view, Grain::Parts)) }
    }

    fn has_column(&self, event: &Event) -> bool {
        !event.role.is_derived() || event == self.view.event
    }

    pub fn titles(&self) -> Vec<String> {
        let Some(columns) = &self.columns else { return Vec::new() };
        let events = self.view.profile.events.iter().filter(|event| self.has_column(event));
        let events = events.map(|event| format!("{}{}", event.name, if event.is_time() { ":ms" } else { "" }));
        events.chain(columns.ratios.iter().map(|ratio| ratio.name.clone())).collect()
    }

    /// For each title, the entry's figure as the leaf and anywhere.
    pub fn cells(&self, entry: Entry<'a>) -> Vec<[String; 2]> {
        let Some(columns) = &self.columns else { return Vec::new() };
        let amounts = columns.of(entry);
        let events = self.view.profile.events.iter().zip(amounts).filter(|(event, _)| self.has_column(event)).map(
            |(event, amounts)| {
                amounts.map(|amount| {
                    if event.is_time() {
                        format!("{:.1}", amount.weight as f64 / 1e6)
                    } else {
                        amount.weight.to_string()
                    }
                })
            },
        );
        let ratios = columns
            .ratios
            .iter()
            .map(|ratio| ratio.of(amounts).map(|ratio| ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default()));
        events.chain(ratios).collect()
    }
}
