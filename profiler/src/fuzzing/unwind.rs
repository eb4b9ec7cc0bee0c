//! The analysis of code that has no unwind data, and the step from a frame to its caller.

use bytemuck::{Pod, Zeroable, bytes_of};
use sampler_record::runtime::JIT_RUNTIMES;
use sampler_symbolize::binary::Elf;
use sampler_symbolize::unwind::{MachineCode, guesses, rule_from_entry};
use sampler_walker::CodeAddress;
use sampler_walker::cpu::{Kind, RSP, Registers, Rule, Saved, frame_pointer_rule, step, step_within};
use sampler_walker::memory::{PAGE_BYTES, PAGE_WORDS};

use super::memory::Image;

/// The input is the code's address, the offset of the sampled instruction, and the code.
pub fn analyze(input: &[u8]) -> bool {
    let Some((&start, [offset, bytes @ ..])) = input.split_first_chunk() else { return false };
    let start = u64::from_le_bytes(start);
    let (code, address) = (MachineCode { start, bytes }, start.wrapping_add((*offset).into()));
    rule_from_entry(code, start, address);
    code.call_before(address);
    code.follows_system_call(address, 16);
    code.thunk_target(address);
    code.stub_slot(address);
    code.end_of_straight_run(address);
    for frames in JIT_RUNTIMES.iter().filter_map(|runtime| runtime.frames) {
        frames.is_return_address(code, address);
        frames.function_start(code, address);
    }
    let [in_leaf, in_caller] = [false, true].map(|after_call| guesses(code, address, after_call, || Some(start)));
    in_leaf[0].proven || in_caller[0].proven
}

pub fn code_seeds() -> Vec<Vec<u8>> {
    let text_of = |file| Elf::from_bytes(file).unwrap().section_data(".text").unwrap().to_vec();
    let signal_return = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05".to_vec();
    let codes = super::elf::seeds().into_iter().map(text_of).chain([signal_return]);
    codes.map(|code| [&0x1000_u64.to_le_bytes()[..], &[0], &code].concat()).collect()
}

/// The input starts with this, and the rest is the stack.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Start {
    registers: Registers,
    rules: [Rule; 8],
}

pub fn walk(input: &[u8]) -> bool {
    let Some((start, stack)) = input.split_at_checked(size_of::<Start>()) else { return false };
    let Start { mut registers, rules } = bytemuck::pod_read_unaligned(start);
    let mut page = [0; PAGE_WORDS];
    let length = stack.len().min(size_of_val(&page));
    bytemuck::cast_slice_mut(&mut page)[..length].copy_from_slice(&stack[..length]);
    registers.known = registers.known & Registers::ALL_KNOWN | 1 << RSP;
    frame_pointer_rule(registers.ip.get(), &mut Image(stack));
    rules.into_iter().all(|rule| {
        check_short_step(rule, registers, &page);
        step(rule, &mut registers, &mut Image(stack)).is_ok()
    })
}

/// Where the kernel's shorter step applies, it must find the same caller.
fn check_short_step(rule: Rule, registers: Registers, page: &[u64; PAGE_WORDS]) {
    let (mut short, mut full, depth) = (registers, registers, registers.sp());
    if depth < PAGE_BYTES
        && depth.is_multiple_of(8)
        && let Some(caller) = step_within(rule, depth, &mut short, 0, page, size_of_val(page) as u64)
    {
        step(rule, &mut full, &mut Image(bytemuck::cast_slice(page))).unwrap();
        short.values[RSP as usize] = caller.1;
        assert_eq!((caller.0, short.values), (full.ip, full.values), "{rule:?}");
    }
}

pub fn walk_seeds() -> Vec<Vec<u8>> {
    let registers = Registers { values: [64; 16], ip: CodeAddress::interrupted(11), known: Registers::ALL_KNOWN };
    let plain = Rule::new(Kind::Offset, RSP, 32);
    let rules = [
        Rule::new(Kind::ReturnInRegister, RSP, 0).with_extra(5),
        Rule::new(Kind::Plt, RSP, 8).with_extra(11),
        plain.saving(Saved::At(-16), Saved::At(-24)),
        Rule::FRAME_POINTER,
        Rule::new(Kind::Indirect, RSP, 8).with_extra(1).saving(Saved::AtFramePointer, Saved::Unchanged),
        Rule::SIGNAL,
        plain,
        plain,
    ];
    vec![[bytes_of(&Start { registers, rules }), bytes_of(&[64_u64; 48])].concat()]
}
