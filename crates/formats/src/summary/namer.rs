//! How a summary writes functions and lines.

use sampler_profile::names::module_of_unnamed;
use sampler_profile::view::View;
use sampler_profile::{Language, Line, WaitKind};

use crate::display_names::clipped;
use crate::source;

#[derive(Clone, Copy)]
pub struct Namer<'a>(pub &'a View<'a>);

impl Namer<'_> {
    /// `app.py:12`, or the function where the line is not known.
    pub fn line(self, line: Line) -> String {
        match line.number {
            0 => self.function(line.function),
            number => format!("{}:{number}", clipped(self.0.short_path(line.function))),
        }
    }

    /// The same with the function's name.
    pub fn place(self, line: Line) -> String {
        if line.number == 0 { self.line(line) } else { format!("{}  {}", self.line(line), self.name(line.function)) }
    }

    pub fn name(self, function: u32) -> String {
        clipped(&self.0.function(function).name)
    }

    pub fn function(self, index: u32) -> String {
        self.origin(index).map_or_else(|| self.name(index), |origin| format!("{} ({origin})", self.name(index)))
    }

    /// Its file if it is Python's, and otherwise its module, unless its name has that.
    pub fn origin(self, index: u32) -> Option<String> {
        let function = self.0.function(index);
        let origin = match function.language {
            Language::Python => self.0.short_path(index).to_owned(),
            Language::Kernel => "the kernel".to_owned(),
            _ => self.0.module_display_name(index),
        };
        (!origin.is_empty() && !function.name.starts_with('[')).then(|| clipped(&origin))
    }

    /// The kind of a wait says more than the name of the C function that waited.
    pub fn says_more_than(self, wait: Option<WaitKind>, callee: u32) -> bool {
        wait.is_none() || self.0.function(callee).language == Language::Python
    }

    /// An address would tell nothing of a call.
    pub fn callee(self, index: u32) -> String {
        let module = module_of_unnamed(&self.0.function(index).name);
        module.map_or_else(|| self.function(index), |module| format!("unnamed code of {}", clipped(module)))
    }

    pub fn source_line(self, line: Line) -> Option<String> {
        let index = line.number.checked_sub(1).filter(|_| !self.0.options.no_source)?;
        let text = source::recorded_text(self.0.profile, &self.0.function(line.function).file)?;
        Some(source::shortened(text.lines().nth(index as usize)?.trim())).filter(|line| !line.is_empty())
    }
}
