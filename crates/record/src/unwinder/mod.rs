//! Unwinds in user space the stacks that the source could not, and gives it the rules that it lacked.
//!
//! Tables are built as they are needed. Where a table has no rule, or its rule leads outside all code, the
//! machine code is analysed. A caller that is found in that way is accepted only if a call instruction is there.

#[cfg(target_arch = "aarch64")]
mod lost_link;
mod rows;
pub mod skid;

use std::cell::Cell;

use sampler_symbolize::binary::Contents;
use sampler_symbolize::symbols::function_start;
use sampler_symbolize::unwind::{Guess, MachineCode, guesses, rule_from_entry};
use sampler_system::privileges::lacks_ptrace;
use sampler_walker::cpu::{Registers, Rule, SMALLEST_FRAME_BYTES, step};
use sampler_walker::memory::Memory;
use sampler_walker::{CodeAddress, MAX_NATIVE_FRAMES, NativeFrame, Stop};

pub use self::rows::UnwindRows;
use crate::access::ThreadMemory;
use crate::address_space::Mapping;
use crate::health::Truncation;
use crate::processes::{Modules, Process};
use crate::runtime::GeneratedFrames;

/// How much generated code to fetch from the process on each side of an address, to analyse it.
const ANALYSIS_WINDOW_BYTES: u64 = 64 << 10;
/// Enough for the instruction before an address and the one after.
const PEEK_WINDOW_BYTES: u64 = 16;
const MAX_REMEMBERED_GUESSES: usize = 1 << 16;

pub struct Unwinder<'a, M> {
    pub process: &'a mut Process,
    pub modules: &'a mut Modules,
    pub rows: &'a mut UnwindRows,
    pub stack: &'a mut M,
    pub live: ThreadMemory<'a>,
    pub has_read_live: Cell<bool>,
}

/// The caller's registers, or `None` at the root.
type Caller = Option<Registers>;

impl<M: Memory> Unwinder<'_, M> {
    pub fn run(
        &mut self,
        mut registers: Registers,
        max_depth: u32,
        frames: &mut Vec<NativeFrame>,
    ) -> Result<(), Truncation> {
        let mut inferred = Vec::new();
        let interpreter = self.process.image.python.mapping();
        // The interpreter's own frames do not count, or Python's depth would count several times.
        let counts = |ip| interpreter.is_none_or(|interpreter| !interpreter.holds(ip));
        let mut depth = frames.iter().filter(|frame| counts(frame.ip)).count() as u32;
        loop {
            frames.push(NativeFrame { ip: registers.ip, sp: registers.sp() });
            let mapping = self.mapping_at(registers.ip).ok_or(Truncation::UnknownCode)?;
            if registers.is_on_new_stack() && self.is_newborn_thread(&mapping, &registers) {
                break;
            }
            let in_table = self.table_rule(&mapping, registers.ip);
            let (rule, caller) = self.leave(&mapping, in_table, &registers)?;
            if rule == Rule::SIGNAL || (rule == Rule::MISSING && caller.is_none()) {
                // No call comes before an address that the kernel or a coroutine library planted.
                frames.last_mut().into_iter().for_each(|frame| frame.ip = CodeAddress::interrupted(frame.ip.get()));
            }
            if in_table == Rule::MISSING && rule != Rule::MISSING {
                inferred.push((mapping, registers.ip, rule));
            }
            let Some(caller) = caller else { break };
            depth += u32::from(counts(registers.ip));
            registers = caller;
            if depth >= max_depth || frames.len() >= MAX_NATIVE_FRAMES as usize {
                return Err(Truncation::TooDeep);
            }
        }
        // Only a walk that reached the root confirms the rules that were inferred on the way.
        for (mapping, ip, rule) in inferred {
            self.rows.mirror_inferred(
                mapping.module,
                &self.modules[mapping.module],
                mapping.file_address(ip.for_lookup()),
                rule,
            );
        }
        Ok(())
    }

    fn mapping_at(&mut self, ip: CodeAddress) -> Option<Mapping> {
        let image = &mut self.process.image;
        if image.moved_code.prove(ip, &mut image.space, self.modules, self.live) {
            self.has_read_live.set(true);
        }
        image.space.find(ip).copied()
    }

    fn table_rule(&mut self, mapping: &Mapping, ip: CodeAddress) -> Rule {
        self.rows.rule_at(mapping.module, &mut self.modules[mapping.module], mapping.file_address(ip.for_lookup()))
    }

    /// Finds the caller, and the rule that led there: [`Rule::MISSING`] if no rule could.
    fn leave(
        &mut self,
        mapping: &Mapping,
        in_table: Rule,
        registers: &Registers,
    ) -> Result<(Rule, Caller), Truncation> {
        let by_table = self.apply(in_table, registers);
        match by_table {
            Err(Stop::Root) => return Ok((in_table, None)),
            Ok(caller) if self.process.image.space.find(caller.ip).is_some() => return Ok((in_table, Some(caller))),
            _ if self.is_planted(mapping, registers.ip) => return Ok((Rule::MISSING, None)),
            _ => {}
        }
        #[cfg(target_arch = "aarch64")]
        if matches!(by_table, Err(Stop::RegisterLost))
            && registers.ip.is_interrupted()
            && let Some(caller) = self.caller_without_link(in_table, registers)
        {
            return Ok((in_table, Some(caller)));
        }
        if matches!(by_table, Err(Stop::RegisterLost))
            && let Some(found) = self.measure_from_entry(mapping, registers)
        {
            return Ok(found);
        }
        let mut guesses = self.guesses(mapping, registers.ip);
        // Code that has unwind data does not promise a frame pointer.
        guesses.retain(|guess| guess.proven || in_table == Rule::MISSING);
        let found = guesses.iter().find_map(|guess| Some((*guess, self.checked(guess.rule, registers)?)));
        if let Some((guess, mut caller)) = found {
            match (self.special_frames(mapping), &mut caller) {
                (None, _) => self.vote_on_frame_pointers(mapping, registers, caller.as_ref()),
                (Some(runtime), Some(caller)) if !guess.proven && guess.rule == Rule::FRAME_POINTER => {
                    let word_at = &mut |address| self.stack.word(address);
                    let sp = registers.frame_pointer().and_then(|frame| runtime.callers_stack_pointer(frame, word_at));
                    caller.set_sp(sp.unwrap_or(caller.sp()));
                }
                _ => {}
            }
            return Ok((guess.rule, caller));
        }
        if cfg!(target_arch = "aarch64") && guesses.iter().any(|guess| self.ends_chain(guess, registers)) {
            return Ok((Rule::ROOT, None));
        }
        // Generated code may have been rewritten since it was analysed.
        if mapping.is_generated {
            self.modules[mapping.module].guesses.remove(&(registers.ip.get(), !registers.ip.is_interrupted()));
        }
        match by_table {
            Err(Stop::StackUnreadable) => Err(Truncation::StackNotCopied),
            Err(Stop::RegisterLost) => Err(Truncation::RegisterUnknown),
            _ if in_table != Rule::MISSING => Err(Truncation::WrongUnwindData),
            _ if self.is_newborn_thread(mapping, registers) => Ok((Rule::MISSING, None)),
            _ if guesses.iter().any(|guess| guess.proven) => Err(self.why_no_caller(mapping, registers, &guesses)),
            _ => self.search_stack(mapping, registers).ok_or_else(|| self.why_no_caller(mapping, registers, &guesses)),
        }
    }

    /// On arm64 the outermost frame saves zero for both its return address and the frame pointer. musl has no other
    /// root. A stray frame pointer could also lead to zeros, but would not be the stack pointer.
    fn ends_chain(&mut self, guess: &Guess, registers: &Registers) -> bool {
        (guess.proven || registers.frame_pointer() == Some(registers.sp()))
            && self
                .apply(guess.rule, registers)
                .is_ok_and(|caller| (caller.ip.get(), caller.frame_pointer()) == (0, Some(0)))
    }

    /// For a frame whose rule needs the frame pointer, which `/proc` does not show of a blocked thread.
    fn measure_from_entry(&mut self, mapping: &Mapping, registers: &Registers) -> Option<(Rule, Caller)> {
        let ip = registers.ip;
        let entry = self.modules[mapping.module].function_around(mapping, ip)?.start;
        let rule =
            self.with_code(mapping, ip, ANALYSIS_WINDOW_BYTES, |code| rule_from_entry(code, entry, ip.get()))??;
        Some((rule, self.checked(rule, registers)?))
    }

    /// For code that has no rule in a table, and for which none of `guesses` held.
    fn why_no_caller(&mut self, mapping: &Mapping, registers: &Registers, guesses: &[Guess]) -> Truncation {
        let mut from_stack_pointer = guesses.iter().filter(|guess| guess.proven && guess.rule.is_from_stack_pointer());
        if from_stack_pointer.any(|guess| matches!(self.apply(guess.rule, registers), Err(Stop::StackUnreadable))) {
            return Truncation::StackNotCopied;
        }
        match self.modules[mapping.module].module.contents {
            Contents::Elf(_) => Truncation::NoUnwindData,
            Contents::Unreadable(_) => Truncation::UnreadableFile,
            Contents::Generated(_) => match self.with_code(mapping, registers.ip, PEEK_WINDOW_BYTES, |_| ()) {
                None if lacks_ptrace() => Truncation::MemoryForbidden,
                _ => Truncation::GeneratedCode(self.process.image.generated.runtime().how_to_walk),
            },
        }
    }

    fn apply(&mut self, rule: Rule, registers: &Registers) -> Result<Registers, Stop> {
        let mut caller = *registers;
        step(rule, &mut caller, self.stack).map(|()| caller)
    }

    /// Applies a guess, and accepts the result only if it is a real caller.
    fn checked(&mut self, rule: Rule, registers: &Registers) -> Option<Caller> {
        let caller = match self.apply(rule, registers) {
            Err(Stop::Root) => return Some(None),
            other => other.ok()?,
        };
        let mapping = self.mapping_at(caller.ip)?;
        let is_above = caller.sp() >= registers.sp().saturating_add(SMALLEST_FRAME_BYTES);
        let is_real = rule == Rule::SIGNAL || (is_above && self.is_return_address(&mapping, caller.ip));
        is_real.then_some(Some(caller))
    }

    fn is_return_address(&self, mapping: &Mapping, ip: CodeAddress) -> bool {
        // Accept the return address unverified when its code is unreadable.
        self.with_code(mapping, ip, PEEK_WINDOW_BYTES, |code| {
            code.call_before(ip.get()).is_some()
                || code.starts_signal_return(ip.get())
                || self.special_frames(mapping).is_some_and(|runtime| runtime.is_return_address(code, ip.get()))
        })
        .unwrap_or(true)
    }

    /// Those of the process's runtime, if this is its generated code.
    fn special_frames(&self, mapping: &Mapping) -> Option<&'static dyn GeneratedFrames> {
        self.process.image.generated.runtime().frames.filter(|_| mapping.is_generated)
    }

    /// `makecontext` starts a stack with a return address that is the start of a function.
    fn is_planted(&self, mapping: &Mapping, ip: CodeAddress) -> bool {
        let function = self.modules[mapping.module].function_around(mapping, CodeAddress::interrupted(ip.get()));
        !ip.is_interrupted()
            && function.is_some_and(|function| function.start == ip.get())
            && !self.is_return_address(mapping, ip)
    }

    /// `clone` returns 0 on an empty stack.
    fn is_newborn_thread(&self, mapping: &Mapping, registers: &Registers) -> bool {
        let ip = registers.ip;
        registers.return_value() == Some(0)
            && self.with_code(mapping, ip, PEEK_WINDOW_BYTES, |code| code.follows_system_call(ip.get(), 12))
                == Some(true)
    }

    /// For a function with no symbol that never returns: the first return address on the stack is
    /// its caller's if that call leads here with exactly this frame, or comes from the root.
    fn search_stack(&mut self, mapping: &Mapping, registers: &Registers) -> Option<(Rule, Caller)> {
        const MAX_FRAME_WORDS: i64 = 64;
        let (rule, caller) = (1..=MAX_FRAME_WORDS).find_map(|words| {
            let rule = Rule::of_size(words);
            Some((rule, self.checked(rule, registers)??))
        })?;
        let callers_mapping = *self.process.image.space.find(caller.ip)?;
        let call =
            self.with_code(&callers_mapping, caller.ip, PEEK_WINDOW_BYTES, |code| code.call_before(caller.ip.get()))??;
        let exact = self.with_code(mapping, registers.ip, ANALYSIS_WINDOW_BYTES, |code| {
            rule_from_entry(code, call.target?, registers.ip.get())
        })?;
        if let Some(exact) = exact {
            return self.checked(exact, registers).map(|caller| (exact, caller));
        }
        let from_root = self.table_rule(&callers_mapping, caller.ip) == Rule::ROOT
            || self.guesses(&callers_mapping, caller.ip).iter().any(|guess| guess.rule == Rule::ROOT);
        from_root.then_some((rule, Some(caller)))
    }

    /// Generated code has no table. The source may walk it by frame pointers once they have
    /// been seen to give the same callers.
    fn vote_on_frame_pointers(&mut self, mapping: &Mapping, registers: &Registers, caller: Option<&Registers>) {
        if mapping.is_generated
            && let Some(caller) = caller
        {
            let agrees = registers.sp_above_frame_pointer() == Some(caller.sp());
            // A place that the source already leaves alone votes once, or a hot stub would outvote all other code.
            if !agrees && !self.process.image.frameless.add(registers.ip) {
                return;
            }
            let votes = &mut self.process.image.frame_pointer_votes;
            *votes = votes.saturating_add(if agrees { 1 } else { -4 }).clamp(-64, 64);
        }
    }

    fn guesses(&mut self, mapping: &Mapping, ip: CodeAddress) -> Vec<Guess> {
        let (address, after_call) = (mapping.file_address(ip.get()), !ip.is_interrupted());
        let loaded = &self.modules[mapping.module];
        if let Some(known) = loaded.guesses.get(&(address.0, after_call)) {
            return known.clone();
        }
        let start = |code: MachineCode<'_>| match loaded.module.elf() {
            Some(elf) => function_start(elf, mapping.file_address(ip.for_lookup()))
                .map(|start| start.0.wrapping_add(mapping.bias)),
            None => self.special_frames(mapping)?.function_start(code, ip.get()),
        };
        let Some(found) = self
            .with_code(mapping, ip, ANALYSIS_WINDOW_BYTES, |code| guesses(code, ip.get(), after_call, || start(code)))
        else {
            return vec![Guess { rule: Rule::FRAME_POINTER, proven: false }];
        };
        let remembered = &mut self.modules[mapping.module].guesses;
        if remembered.len() >= MAX_REMEMBERED_GUESSES {
            remembered.clear();
        }
        remembered.entry((address.0, after_call)).or_insert(found).clone()
    }

    /// Calls `inspect` with the code around `ip`, at its runtime addresses.
    fn with_code<T>(
        &self,
        mapping: &Mapping,
        ip: CodeAddress,
        window: u64,
        inspect: impl FnOnce(MachineCode<'_>) -> T,
    ) -> Option<T> {
        if let Some(elf) = self.modules[mapping.module].module.elf() {
            let (start, bytes) = elf.segment_around(mapping.file_address(ip.for_lookup()))?;
            return Some(inspect(MachineCode { start: start.0.wrapping_add(mapping.bias), bytes }));
        }
        let start = ip.get().saturating_sub(window).max(mapping.start);
        let mut bytes = vec![0; (ip.get().saturating_add(window).min(mapping.end) - start) as usize];
        let length = self.live.fill(start, &mut bytes);
        self.has_read_live.update(|earlier| earlier || length > 0);
        (length > 0).then(|| inspect(MachineCode { start, bytes: &bytes[..length] }))
    }
}
