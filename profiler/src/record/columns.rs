//! Which of the profile's events a run has, and which of them each sample counts for.

use sampler_ebpf::records::WAIT_EVENT;

use crate::events::{Meaning, Mode, Plan, Sampling};
use crate::profile::{Event, Role};

pub const OFF_CPU: &str = "off-cpu";

/// The profile's events: the mode's own, and then those of the plan.
pub fn events_of(plan: &Plan) -> Vec<Event> {
    let elapsed: &[&str] = match plan.mode {
        Mode::Cpu => &[],
        Mode::OffCpu => &[OFF_CPU],
        Mode::Wall => &["wall", OFF_CPU],
    };
    let sampled = plan.samplings.iter().map(|Sampling { event, .. }| {
        let role = match event.meaning {
            Meaning::Cycles => Role::Cycles,
            Meaning::Instructions => Role::Instructions,
            Meaning::Clock => Role::CpuTime,
            Meaning::Other => Role::Other,
        };
        Event::recorded(&event.name, role)
    });
    elapsed.iter().map(|name| Event::recorded(name, Role::Elapsed)).chain(sampled).collect()
}

/// The profile's events that a sample of the kernel's `event` counts for.
pub fn columns_of(event: u8, mode: Mode) -> Vec<u32> {
    match (mode, event) {
        (Mode::Cpu, _) => vec![event.into()],
        (Mode::OffCpu, WAIT_EVENT) => vec![0],
        (Mode::OffCpu, _) => vec![u32::from(event) + 1],
        (Mode::Wall, WAIT_EVENT) => vec![0, 1],
        (Mode::Wall, 0) => vec![0, 2],
        (Mode::Wall, _) => vec![u32::from(event) + 2],
    }
}
