//! Names the kernel's addresses in a perf.data file, if this machine runs the same build.

use std::fs;

use nix::sys::utsname::uname;

use super::binaries::without_padding;
use super::survey::Survey;

pub struct KernelSymbols {
    pub is_ours: bool,
    anchor: Option<(Vec<u8>, u64)>,
    /// Read when it is first needed.
    table: Option<Table>,
}

#[derive(Default)]
struct Table {
    /// The functions of the kernel itself, in order. Modules are loaded elsewhere each time.
    functions: Vec<(u64, String)>,
    /// Each boot moves the kernel. This takes an address of the recording to ours.
    shift: u64,
}

impl KernelSymbols {
    pub fn new(survey: &Survey) -> Self {
        let is_ours = match survey.kernel_build_id.as_deref().map(without_padding).filter(|id| !id.is_empty()) {
            Some(id) => fs::read("/sys/kernel/notes").is_ok_and(|notes| notes.windows(id.len()).any(|part| part == id)),
            None => {
                uname().is_ok_and(|ours| *ours.release() == *survey.run.kernel && *ours.nodename() == *survey.run.host)
            }
        };
        Self { is_ours, anchor: survey.kernel_anchor.clone(), table: None }
    }

    pub fn name_at(&mut self, address: u64) -> Option<Vec<u8>> {
        let anchor = self.anchor.as_ref().filter(|_| self.is_ours)?;
        let Table { functions, shift } = self.table.get_or_insert_with(|| Table::read(anchor).unwrap_or_default());
        let after = functions.partition_point(|function| function.0 <= address.wrapping_add(*shift));
        // The last symbol only marks the end of the code.
        Some(functions.get(after.checked_sub(1).filter(|_| after < functions.len())?)?.1.clone().into_bytes())
    }

    pub fn warning(&self) -> &'static str {
        match self.is_ours {
            true => "this user may not read the kernel's addresses, so its frames have no names; use sudo",
            false => {
                "it was recorded under another kernel, so that kernel's frames have no names; read it there, or have `perf script` write it as text"
            }
        }
    }

    pub fn can_name(&mut self) -> bool {
        self.name_at(0);
        self.table.as_ref().is_some_and(|table| !table.functions.is_empty())
    }
}

impl Table {
    fn read((symbol, recorded_at): &(Vec<u8>, u64)) -> Option<Self> {
        let text = fs::read_to_string("/proc/kallsyms").ok()?;
        let symbols = text.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [address, "t" | "T" | "w" | "W", name] if !name.contains('\t') => {
                Some((u64::from_str_radix(address, 16).ok()?, name))
            }
            _ => None,
        });
        let mut functions: Vec<_> = symbols.map(|(address, name)| (address, name.to_owned())).collect();
        functions.sort_by_key(|function| function.0);
        let ours = functions.iter().find(|function| function.1.as_bytes() == symbol)?.0;
        (ours != 0 && *recorded_at != 0).then(|| Self { functions, shift: ours.wrapping_sub(*recorded_at) })
    }
}
