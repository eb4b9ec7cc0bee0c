//! Names the kernel's addresses from `/proc/kallsyms`.

use std::fs;

/// The kernel's functions, in order.
pub struct KernelSymbols(Vec<(u64, String)>);

impl KernelSymbols {
    /// `None` if this user may not see their addresses.
    pub fn with_modules() -> Option<Self> {
        Self::read(true)
    }

    /// For addresses from another boot, in which the modules lay elsewhere.
    pub fn without_modules() -> Option<Self> {
        Self::read(false)
    }

    fn read(takes_modules: bool) -> Option<Self> {
        let text = fs::read_to_string("/proc/kallsyms").ok()?;
        let symbols = text.lines().filter_map(|line| match line.split([' ', '\t']).collect::<Vec<_>>()[..] {
            [address, "t" | "T" | "w" | "W", name, ref module @ ..] if takes_modules || module.is_empty() => {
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
