//! Picks the frame of a stack that its cost is put down to.

use super::event_loop::runs_event_loop;
use crate::forked::starts_worker;
use crate::markers::SPAN_FILE;
use crate::names::module_of_unnamed;
use crate::view::View;
use crate::{Function, Language, Line, Profile, Stack, selection};

/// The functions below which a process loads its code or ends, or Python starts, imports a module or ends.
const START_UP: [&str; 9] = [
    "_find_and_load",
    "Py_InitializeFromConfig",
    "pymain_init",
    "Py_FinalizeEx",
    "_dl_start",
    "_dl_start_user",
    "__x64_sys_execve",
    "__arm64_sys_execve",
    "do_group_exit",
];

/// The ends of the usual names of decorators' inner functions, and of what calls a PyTorch module's `forward`.
const WRAPPERS: [&str; 5] = ["wrapper", "wrapped", "<locals>.inner", "decorate_context", "_call_impl"];

pub struct Blame {
    /// The innermost line of the user's own code. Failing that, a function with no line.
    pub line: Line,
    pub is_own: bool,
    /// The first Python function below the line, or else the first function with a name, or else the first of all.
    pub callee: Option<u32>,
    /// Whether the cost is that of starting or ending, in code that is not the user's.
    pub is_start_up: bool,
    /// Whether the line only runs an event loop, which does the rest.
    pub is_in_event_loop: bool,
}

pub struct Blamer<'a> {
    pub(super) profile: &'a Profile,
    /// By function.
    traits: Vec<Traits>,
}

/// What is asked of every frame, so that it is worked out only once.
#[derive(Clone, Copy)]
struct Traits {
    language: Language,
    is_shown: bool,
    is_own: bool,
    is_named: bool,
    is_start_up: bool,
    runs_event_loop: bool,
    starts_worker: bool,
    is_wrapper: bool,
}

impl<'a> Blamer<'a> {
    pub fn new(view: &View<'a>) -> Self {
        let own = view.own_functions();
        let traits = |(index, function): (usize, &Function)| Traits {
            language: function.language,
            is_shown: selection::is_shown(view, index as u32)
                && !function.is_plumbing
                && function.language != Language::Label
                && function.file != SPAN_FILE,
            is_own: own[index],
            is_named: module_of_unnamed(&function.name).is_none(),
            is_start_up: START_UP.contains(&function.name.as_str()),
            runs_event_loop: runs_event_loop(function),
            is_wrapper: WRAPPERS.iter().any(|end| function.name.ends_with(end)),
            starts_worker: starts_worker(&function.name, &function.file),
        };
        Self { profile: view.profile, traits: view.profile.functions.iter().enumerate().map(traits).collect() }
    }

    fn traits(&self, line: Line) -> Traits {
        self.traits[line.function as usize]
    }

    /// Leaf first, and without those that a worker has from its parent.
    fn lines_of(&self, stack: &'a Stack) -> impl Iterator<Item = Line> + Clone {
        let lines = self.profile.lines_of(stack);
        let worker = lines.clone().position(|line| self.traits(line).starts_worker);
        lines.take(worker.map_or(usize::MAX, |height| height + 1))
    }

    /// `None` for a stack with no frame at all.
    pub fn blame(&self, stack: &'a Stack) -> Option<Blame> {
        let lines = self.lines_of(stack);
        let own = lines.clone().enumerate().find(|&(_, line)| self.traits(line).is_own && self.traits(line).is_shown);
        let (height, line) = own.or_else(|| self.best_stand_in(stack))?;
        let mut below_own = lines.clone().take(own.map_or(usize::MAX, |(height, _)| height));
        let callees = lines.take(height).filter(|&line| self.is_user_frame(line));
        let python = callees.clone().filter(|&line| self.traits(line).language == Language::Python);
        // A decorator's wrapper says less than the function that it wraps.
        let python = python
            .enumerate()
            .max_by_key(|&(height, line)| (!self.traits(line).is_wrapper, height))
            .map(|(_, line)| line);
        let named = callees.clone().filter(|&line| self.traits(line).is_named).last();
        Some(Blame {
            line: Line { number: if own.is_some() { line.number } else { 0 }, ..line },
            is_own: own.is_some(),
            callee: python.or(named).or_else(|| callees.last()).map(|line| line.function),
            is_in_event_loop: below_own.clone().any(|line| self.traits(line).runs_event_loop),
            is_start_up: below_own.any(|line| self.traits(line).is_start_up),
        })
    }

    fn is_user_frame(&self, line: Line) -> bool {
        self.traits(line).is_shown && self.traits(line).language != Language::Kernel
    }

    /// For a stack with none of the user's code: the innermost Python function, or the innermost function
    /// with a name in the module that did the work, or the leaf.
    fn best_stand_in(&self, stack: &'a Stack) -> Option<(usize, Line)> {
        let lines = self.lines_of(stack).enumerate();
        let mut in_user_mode = lines.clone().filter(|&(_, line)| self.is_user_frame(line));
        let Some(leaf) = in_user_mode.clone().next() else {
            return lines.clone().find(|&(_, line)| self.traits(line).is_shown).or_else(|| lines.clone().next());
        };
        let module = |line: Line| &self.profile.functions[line.function as usize].mapping.path;
        let mut in_module = in_user_mode.clone().take_while(|&(_, line)| module(line) == module(leaf.1));
        let python = in_user_mode.find(|&(_, line)| self.traits(line).language == Language::Python);
        python.or_else(|| in_module.find(|&(_, line)| self.traits(line).is_named)).or(Some(leaf))
    }

    /// The functions with names that lead to `function` in this stack, innermost first.
    pub fn callers(&self, stack: &'a Stack, function: u32) -> Vec<u32> {
        let above = self.lines_of(stack).skip_while(|line| line.function != function).skip(1);
        above
            .filter(|&line| self.traits(line).is_shown && self.traits(line).is_named)
            .map(|line| line.function)
            .collect()
    }
}
