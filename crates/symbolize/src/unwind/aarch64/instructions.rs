//! Decodes arm64 machine code, and knows its usual sequences.
//!
//! Branches are told by their bits, so that an instruction of any later extension is simply passed over.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::InstDecoder;

use crate::unwind::code::{Flow, MachineCode};

pub const CALL_LENGTHS: [u64; 1] = [4];
/// In instructions.
pub const LONGEST_STUB: usize = 6;

/// `svc #0`
const SYSTEM_CALL: u32 = 0xd400_0001;
/// `mov x8, #139`, for `rt_sigreturn`.
const SIGNAL_RETURN: u32 = 0xd280_1168;

#[derive(Clone, Copy)]
pub struct Instruction {
    ip: u64,
    pub word: u32,
    /// For the jump that ends a stub, the pointer that the stub has loaded.
    slot: Option<u64>,
}

impl Instruction {
    pub fn ip(&self) -> u64 {
        self.ip
    }

    pub fn next_ip(&self) -> u64 {
        self.ip.wrapping_add(4)
    }

    /// Whether the bits that are set in `mask` are as in `value`.
    pub fn is(&self, mask: u32, value: u32) -> bool {
        self.word & mask == value
    }

    pub fn bits(&self, lowest: u32, count: u32) -> u32 {
        self.word >> lowest & ((1 << count) - 1)
    }

    pub fn signed_bits(&self, lowest: u32, count: u32) -> i64 {
        ((self.word << (32 - lowest - count)).cast_signed() >> (32 - count)).into()
    }

    /// The register and the page of an `adrp`.
    fn loaded_page(&self) -> Option<(u32, u64)> {
        let pages = self.signed_bits(5, 19) << 2 | i64::from(self.bits(29, 2));
        self.is(0x9f00_0000, 0x9000_0000)
            .then(|| (self.bits(0, 5), (self.ip & !0xfff).wrapping_add_signed(pages << 12)))
    }
}

pub fn flow(instruction: &Instruction) -> Flow {
    let is = |mask, value| instruction.is(mask, value);
    let target = |lowest, count| instruction.ip.wrapping_add_signed(4 * instruction.signed_bits(lowest, count));
    match instruction.word {
        SYSTEM_CALL => Flow::SystemCall,
        // b; bl
        _ if is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
        _ if is(0xfc00_0000, 0x9400_0000) => Flow::Call(Some(target(0, 26))),
        // b.cond; cbz and cbnz; tbz and tbnz
        _ if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => Flow::MayJump(target(5, 19)),
        _ if is(0x7e00_0000, 0x3600_0000) => Flow::MayJump(target(5, 14)),
        // br, blr and ret, each also with authentication
        _ if is(0xfeff_f000, 0xd61f_0000) => instruction.slot.map_or(Flow::JumpThroughRegister, Flow::JumpThroughSlot),
        _ if is(0xfeff_f000, 0xd63f_0000) => Flow::Call(None),
        _ if is(0xffff_f000, 0xd65f_0000) => Flow::Return,
        // brk and its kin; udf
        _ if is(0xff00_0000, 0xd400_0000) || is(0xffff_0000, 0) => Flow::Trap,
        _ => Flow::Next,
    }
}

/// Whether it only marks a place that indirect calls may go to: `bti`.
pub fn is_landing_pad(instruction: &Instruction) -> bool {
    instruction.is(0xffff_ff3f, 0xd503_241f)
}

/// `mov sp, xN`
pub fn sets_stack_pointer(instruction: &Instruction) -> bool {
    instruction.is(0xffff_fc1f, 0x9100_001f)
}

impl<'a> MachineCode<'a> {
    fn at(self, ip: u64) -> Option<Instruction> {
        let bytes = self.split(ip).1.first_chunk().filter(|_| ip.is_multiple_of(4))?;
        Some(Instruction { ip, word: u32::from_le_bytes(*bytes), slot: None })
    }

    pub fn word_at(self, address: u64) -> Option<u32> {
        self.at(address).map(|instruction| instruction.word)
    }

    /// The instructions from `address` on, in memory order.
    pub fn instructions(self, address: u64) -> impl Iterator<Item = Instruction> + 'a {
        const BR_X17: u32 = 0xd61f_0220;
        std::iter::successors(self.at(address), move |last| self.at(last.next_ip())).map(move |instruction| {
            let slot = (instruction.word == BR_X17).then(|| self.slot_before(instruction.ip)).flatten();
            Instruction { slot, ..instruction }
        })
    }

    /// A stub starts with `adrp x16, PAGE; ldr x17, [x16, OFFSET]`, and one or two more come before its jump.
    fn slot_before(self, jump: u64) -> Option<u64> {
        [12, 16].into_iter().find_map(|distance| {
            let first = self.at(jump.wrapping_sub(distance))?;
            let load = self.at(first.next_ip()).filter(|load| load.is(0xffc0_03ff, 0xf940_0211))?;
            let (16, page) = first.loaded_page()? else { return None };
            Some(page.wrapping_add((8 * load.bits(10, 12)).into()))
        })
    }

    /// An instruction at which a uprobe is cheaper than at a function's entry. None is looked for: a return probe needs
    /// the link register, which the first branch may no longer have.
    pub fn emulated_near_entry(self, _entry: u64, _arguments: usize) -> Option<u64> {
        None
    }

    pub fn starts_signal_return(self, address: u64) -> bool {
        [address, address.wrapping_add(4)].map(|at| self.word_at(at)) == [Some(SIGNAL_RETURN), Some(SYSTEM_CALL)]
    }

    /// Whether `address` is at or just after the system call of a signal's return.
    pub fn ends_signal_return(self, address: u64) -> bool {
        [4, 8].into_iter().any(|distance| self.starts_signal_return(address.wrapping_sub(distance)))
    }

    /// Whether a system call ends within the `distance` bytes before `address`.
    pub fn follows_system_call(self, address: u64, distance: usize) -> bool {
        (1..=distance as u64 / 4 + 1).any(|back| self.word_at(address.wrapping_sub(4 * back)) == Some(SYSTEM_CALL))
    }

    /// Whether the code starts by making the stack pointer its first argument, as only an entry point does.
    pub fn passes_on_stack_pointer(self, address: u64) -> bool {
        const MOV_X0_SP: u32 = 0x9100_03e0;
        self.instructions(address).take(4).any(|instruction| instruction.word == MOV_X0_SP)
    }

    /// Whether the code goes straight to the `exit` system call, as the first frame of a thread does.
    pub fn exits_thread(self, address: u64) -> bool {
        // mov x8, #93, or the same with w8
        let names_exit = |instruction: &Instruction| instruction.is(0x7fff_ffff, 0x5280_0ba8);
        let number = self.instructions(address).take(4).find(names_exit);
        number.is_some_and(|number| self.word_at(number.next_ip()) == Some(SYSTEM_CALL))
    }

    /// Where `target` is loaded into a register: by an `adrp` of its page, and soon after an `add` of the rest.
    pub fn references(self, target: u64) -> impl Iterator<Item = u64> {
        const MOST_BETWEEN: usize = 32;
        self.instructions(self.start).filter_map(move |first| {
            let (register, _) = first.loaded_page().filter(|&(_, page)| page == target & !0xfff)?;
            let add = 0x9100_0000 | (target as u32 & 0xfff) << 10 | register << 5;
            self.instructions(first.ip).take(MOST_BETWEEN).any(|later| later.is(0xffff_ffe0, add)).then_some(first.ip)
        })
    }

    /// The instruction at `address`, much as `objdump` writes it.
    pub fn text_at(self, address: u64) -> String {
        let Some(instruction) = self.at(address) else { return String::new() };
        let text = match InstDecoder::default().decode(&mut U8Reader::new(&instruction.word.to_le_bytes())) {
            Ok(decoded) => decoded.to_string(),
            Err(_) => format!(".inst {:#010x}", instruction.word),
        };
        // The decoder writes a target as its distance, after a dollar sign.
        let text = match (flow(&instruction), text.split_once('$')) {
            (Flow::Call(Some(to)) | Flow::Jump(to) | Flow::MayJump(to), Some((start, _))) => format!("{start}{to:#x}"),
            _ => text,
        };
        text.split_once(' ').map(|(mnemonic, operands)| format!("{mnemonic:6} {operands}")).unwrap_or(text)
    }
}
