//! How perf, ptrace and `/proc` give the registers of each kind of CPU, and what else its kernel does differently.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use sampler_walker::CodeAddress;
use sampler_walker::cpu::Registers;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use self::x86_64::*;

/// `get` takes perf's number.
pub fn perf_registers(get: impl Fn(u64) -> Option<u64>) -> Option<Registers> {
    let values = std::array::from_fn(|register| get(perf_number(register)));
    Some(Registers {
        values: values.map(Option::unwrap_or_default),
        ip: CodeAddress::interrupted(get(PERF_INSTRUCTION_POINTER)?),
        known: values.iter().rfold(0, |bits, value| bits << 1 | u64::from(value.is_some())),
    })
}
