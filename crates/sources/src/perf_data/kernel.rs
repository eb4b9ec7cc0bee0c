//! Names the kernel's addresses in a perf.data file, if this machine runs the same build.

use std::cell::OnceCell;
use std::fs;

use nix::sys::utsname::uname;

use super::binaries::without_padding;
use super::survey::Survey;
use crate::kernel_symbols::KernelSymbols;

pub struct RecordedKernel {
    pub is_ours: bool,
    anchor: Option<(Vec<u8>, u64)>,
    /// Each boot moves the kernel. The number takes an address of the recording to ours.
    symbols: OnceCell<Option<(KernelSymbols, u64)>>,
}

impl RecordedKernel {
    pub fn new(survey: &Survey) -> Self {
        let is_ours = match survey.kernel_build_id.as_deref().map(without_padding).filter(|id| !id.is_empty()) {
            Some(id) => fs::read("/sys/kernel/notes").is_ok_and(|notes| notes.windows(id.len()).any(|part| part == id)),
            None => {
                uname().is_ok_and(|ours| *ours.release() == *survey.run.kernel && *ours.nodename() == *survey.run.host)
            }
        };
        Self { is_ours, anchor: survey.kernel_anchor.clone(), symbols: OnceCell::new() }
    }

    fn symbols(&self) -> Option<&(KernelSymbols, u64)> {
        let (name, recorded_at) = self.anchor.as_ref().filter(|(_, address)| self.is_ours && *address != 0)?;
        let read = || {
            let symbols = KernelSymbols::without_modules()?;
            let shift = symbols.address_of(name)?.wrapping_sub(*recorded_at);
            Some((symbols, shift))
        };
        self.symbols.get_or_init(read).as_ref()
    }

    pub fn name_at(&self, address: u64) -> Option<Vec<u8>> {
        self.symbols().and_then(|(symbols, shift)| symbols.name_at(address.wrapping_add(*shift)))
    }

    pub fn warning(&self) -> &'static str {
        match self.is_ours {
            true => "this user may not read the kernel's addresses, so its frames have no names; use sudo",
            false => {
                "it was recorded under another kernel, so that kernel's frames have no names; read it there, or have `perf script` write it as text"
            }
        }
    }

    pub fn can_name(&self) -> bool {
        self.symbols().is_some()
    }
}
