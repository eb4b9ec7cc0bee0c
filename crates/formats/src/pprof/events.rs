//! Makes events of the value types in another program's pprof file.

use sampler_profile::{Event, Role, ShownAs};

use super::messages::Column;

/// Gives each column with what its weights must be multiplied by. `types` are names and units.
pub fn of_foreign(types: &[(String, String)], default: &str) -> Vec<(Column, u64)> {
    let is_samples = |(name, unit): &(String, String)| unit == Event::COUNT && name.ends_with("samples");
    let mut columns: Vec<(Column, u64)> = Vec::new();
    let mut samples_at = None;
    for (index, (name, unit)) in types.iter().enumerate() {
        // Samples belong to the value that follows them.
        if is_samples(&types[index]) && types.get(index + 1).is_some_and(|next| !is_samples(next)) {
            samples_at = Some(index);
            continue;
        }
        let nanoseconds = match unit.as_str() {
            "nanoseconds" | "ns" => Some(1),
            "microseconds" | "us" => Some(1000),
            "milliseconds" | "ms" => Some(1_000_000),
            "seconds" | "s" => Some(1_000_000_000),
            _ => None,
        };
        let role = match (name.as_str(), nanoseconds) {
            ("cpu" | "cpu-clock" | "cpu-time" | "task-clock", Some(_)) => Role::CpuTime,
            ("wall" | "wall-time" | "off-cpu", Some(_)) => Role::of_elapsed(name),
            ("cycles", None) => Role::Cycles,
            ("instructions", None) => Role::Instructions,
            _ => Role::Other,
        };
        let shown_as = match (role, samples_at) {
            _ if role.is_elapsed() => ShownAs::Microseconds,
            (_, Some(_)) => ShownAs::Samples,
            (_, None) => ShownAs::Weight,
        };
        let is_taken = name.is_empty() || columns.iter().any(|(known, _)| known.event.name == *name);
        let event = Event {
            name: if is_taken { format!("{name}#{}", index + 1) } else { name.clone() },
            unit: if nanoseconds.is_some() { Event::NANOSECONDS.to_owned() } else { unit.clone() },
            role,
            shown_as,
        };
        columns.push((Column { event, samples_at: samples_at.take(), weight_at: index }, nanoseconds.unwrap_or(1)));
    }
    // pprof shows the last unless the file names another.
    let is_default =
        |column: &Column| column.samples_at.into_iter().chain([column.weight_at]).any(|at| types[at].0 == default);
    let shown = columns.iter().position(|(column, _)| is_default(column)).unwrap_or(columns.len().saturating_sub(1));
    if let Some(first) = columns.get_mut(..=shown) {
        first.rotate_right(1);
    }
    columns
}
