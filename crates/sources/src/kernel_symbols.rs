//! Names the kernel's addresses from `/proc/kallsyms`.

use std::fs;

/// The functions of the kernel itself, in order. Modules are loaded elsewhere each time.
pub struct KernelSymbols(Vec<(u64, String)>);

impl KernelSymbols {
    /// `None` if this user may not see their addresses.
    pub fn of_running_kernel() -> Option<Self> {
        let text = fs::read_to_string("/proc/kallsyms").ok()?;
        let symbols = text.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [address, "t" | "T" | "w" | "W", name] if !name.contains('\t') => {
                Some((u64::from_str_radix(address, 16).ok()?, name))
            }
            _ => None,
        });
        let mut functions: Vec<_> = symbols.map(|(address, name)| (address, name.to_owned())).collect();
        functions.sort_by_key(|function| function.0);
        (functions.last()?.0 != 0).then_some(Self(functions))
    }

    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        Some(self.0.iter().find(|function| function.1.as_bytes() == name)?.0)
    }

    pub fn name_at(&self, address: u64) -> Option<Vec<u8>> {
        let after = self.0.partition_point(|function| function.0 <= address);
        // The last symbol only marks the end of the code.
        Some(self.0.get(after.checked_sub(1).filter(|_| after < self.0.len())?)?.1.clone().into_bytes())
    }
}
