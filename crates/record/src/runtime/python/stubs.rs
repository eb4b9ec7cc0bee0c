//! Recognises the machine code that the interpreter generates, by where it is in a stack.
//!
//! Such code only runs a Python frame that the stack already shows, so it is plumbing. It needs no
//! map file: there may be none, and the names in one would show each function a second time.

use super::release::Release;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stub {
    /// With `-X perf`, each call of the evaluation loop goes through one of its function's own.
    Trampoline,
    /// From 3.13 the evaluation loop may call compiled traces of bytecode.
    Jit,
}

/// Whose code a native frame is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    EvaluationLoop,
    Interpreter,
    Generated,
    Other,
}

impl Stub {
    pub fn name(self) -> &'static str {
        match self {
            Self::Trampoline => "[python trampoline]",
            Self::Jit => "[python jit]",
        }
    }

    /// Judges the frame at `index`, counted from the leaf. `has_trampolines` is kept for each process.
    pub fn at(
        index: usize,
        owner: impl Fn(usize) -> Option<Owner>,
        release: Release,
        has_trampolines: &mut bool,
    ) -> Option<Self> {
        if owner(index)? != Owner::Generated || release.minor < 12 {
            return None;
        }
        // A trace is entered through a shim, which is generated too, or a function of the interpreter's.
        let callers = [1, 2].map(|distance| owner(index + distance));
        let is_in_loop = matches!(
            callers,
            [Some(Owner::EvaluationLoop), _]
                | [Some(Owner::Generated | Owner::Interpreter), Some(Owner::EvaluationLoop)]
        );
        let callee = index.checked_sub(1).and_then(owner);
        if callers[0] == Some(Owner::Interpreter)
            && (callee == Some(Owner::EvaluationLoop) || (callee.is_none() && *has_trampolines))
        {
            *has_trampolines = true;
            return Some(Self::Trampoline);
        }
        is_in_loop.then_some(if release.minor < 13 { Self::Trampoline } else { Self::Jit })
    }
}
