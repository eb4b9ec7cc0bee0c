//! What objdump says about an address: a judge of stacks that shares no code with the profiler.

use std::collections::BTreeMap;

use sampler_tests::Scratch;

/// Parses digits that have no `0x`.
#[track_caller]
pub fn hexadecimal(digits: &str) -> u64 {
    match u64::from_str_radix(digits, 16) {
        Ok(number) => number,
        Err(error) => panic!("{digits:?}: {error}"),
    }
}

/// Splits a frame of `--addresses` into its file and address.
#[track_caller]
pub fn locate(frame: &str) -> (&str, u64) {
    match frame.rsplit_once("+0x") {
        Some((file, digits)) => (file, hexadecimal(digits)),
        None => panic!("not FILE+0xADDRESS: {frame:?}"),
    }
}

/// The code of one ELF file.
pub struct Disassembly {
    entry: u64,
    instructions: BTreeMap<u64, String>,
}

impl Disassembly {
    pub fn of(scratch: &Scratch, file: &str) -> Self {
        let options = ["-f", "-d", "--no-show-raw-insn", file];
        let listing = scratch.run_tool("objdump", &options).stdout;
        let entry = listing
            .lines()
            .find_map(|line| line.strip_prefix("start address 0x"))
            .expect("objdump names the entry point");
        let instructions = listing
            .lines()
            .filter_map(|line| line.trim_start().split_once(":\t"))
            .map(|(address, text)| {
                let words: Vec<_> = text.split_whitespace().collect();
                (hexadecimal(address), words.join(" "))
            })
            .collect();
        Self { entry: hexadecimal(entry), instructions }
    }

    pub fn is_instruction(&self, address: u64) -> bool {
        self.instructions.contains_key(&address)
    }

    /// Whether a call instruction ends here.
    pub fn follows_call(&self, address: u64) -> bool {
        // The mnemonic may have prefixes, as in `addr32 call`.
        let is_call = |text: &str| text.split(' ').any(|word| word == "call");
        self.is_instruction(address) && self.before(address).next().is_some_and(is_call)
    }

    /// Whether this is the code to which a signal handler returns: system call 15, `rt_sigreturn`.
    pub fn is_signal_return(&self, address: u64) -> bool {
        let text = self.instructions.get(&address);
        text.is_some_and(|text| text == "mov $0xf,%rax")
    }

    /// Whether a process or a thread begins its life just before this address.
    pub fn is_in_entry_point(&self, address: u64) -> bool {
        let starts_process = self.entry != 0 && (self.entry..self.entry + 96).contains(&address);
        // A new thread comes out of `clone`, clears rbp as the ABI asks, and calls its function.
        let recent: Vec<_> = self.before(address).take(12).collect();
        starts_process || (recent.contains(&"xor %ebp,%ebp") && recent.contains(&"syscall"))
    }

    fn before(&self, address: u64) -> impl Iterator<Item = &str> {
        let earlier = self.instructions.range(..address).rev();
        earlier.map(|(_, text)| text.as_str())
    }
}
