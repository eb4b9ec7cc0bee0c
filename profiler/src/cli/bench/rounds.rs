//! Makes the runs, in rounds in which each command has one.

use std::ops::Range;
use std::time::Instant;

use sampler_profile::compare::Comparison;
use sampler_record::Mode;
use sampler_sources::Target;
use sampler_system::ids::Pid;

use super::Arguments;
use super::callgrind::Callgrind;
use super::folder::Folder;
use super::runner::Runner;
use super::side::Side;
use crate::cli::Failure;
use crate::cli::inputs::Selection;
use crate::ui::Messages;

const MOST_ROUNDS_FOR_WAITS: u32 = 3;

pub struct Rounds<'a> {
    pub arguments: &'a Arguments,
    pub callgrind: Option<Callgrind>,
    pub runner: Runner,
    pub sides: Vec<Side>,
    pub folder: &'a Folder,
}

impl Rounds<'_> {
    /// Gives the comparison, if there are two commands.
    pub fn make_all(&mut self) -> Result<Option<Comparison>, Failure> {
        let (Arguments { budget, comparison: options, .. }, messages) = (self.arguments, self.runner.messages);
        self.warm_up()?;
        let runs = self.arguments.runs.unwrap_or(if self.callgrind.is_some() { 1 } else { 5 });
        let may_go_on = options.fail_above.is_some() && self.callgrind.is_none();
        let (looks, started) = (if may_go_on { budget.looks(runs) } else { vec![runs] }, Instant::now());
        let (mut made, mut comparison) = (0, None::<Comparison>);
        for &look in &looks {
            let is_out_of_time = |made| made >= runs && started.elapsed() >= budget.time();
            if let Some(earlier) = &comparison {
                if earlier.gate.is_none_or(|gate| gate.is_settled) || is_out_of_time(made) {
                    break;
                }
                messages.status(format_args!("The gate cannot decide yet, so going on to {look} runs of each"));
            }
            while made < look && !is_out_of_time(made) {
                self.make_round(made, look, runs)?;
                made += 1;
            }
            let [base, new] = &self.sides[..] else { return Ok(None) };
            let selection = Selection { tags: &[], outputs: &[], messages: Messages { quiet: true } };
            comparison = Some(options.compare_files([&base.files, &new.files], &selection, looks.len() as u32 - 1)?);
        }
        if let Some(comparison) = comparison.as_mut().filter(|comparison| comparison.waits_more)
            && self.arguments.method.sampling.mode == Mode::Cpu
        {
            messages.status("The added time is no CPU time, so recording the waits");
            comparison.waits = self.compare_waits(made.min(MOST_ROUNDS_FOR_WAITS)).map(Box::new);
        }
        Ok(comparison)
    }

    fn warm_up(&mut self) -> Result<(), Failure> {
        let count = self.arguments.warmup;
        for (number, side) in turns(0..count, self.sides.len()) {
            let title = self.sides[side].title("warm-up", number, count);
            let time = self.runner.run(&self.sides[side].launch, &[], &title)?;
            self.runner.messages.status(format_args!("{title}: {:.3} s", time.as_secs_f64()));
        }
        Ok(())
    }

    /// `planned` is the number of runs that the titles show, and `first_planned` the one that the files' names fit.
    fn make_round(&mut self, round: u32, planned: u32, first_planned: u32) -> Result<(), Failure> {
        let (method, runner) = (&self.arguments.method, &mut self.runner);
        for (number, side) in turns(round..round + 1, self.sides.len()) {
            let side = &mut self.sides[side];
            let (title, description) = (side.title("run", number, planned), side.description.clone());
            let profile = match &self.callgrind {
                Some(callgrind) => callgrind.count(
                    runner,
                    side,
                    method.options(Target::Command(Pid::own()), description).facts(),
                    &title,
                )?,
                None => runner.record(side, method.prepare(&side.launch, description)?, &title)?,
            };
            profile.warnings().iter().for_each(|warning| runner.warn_once(warning));
            side.files.push(self.folder.save(side, number, first_planned, &profile)?);
            runner.messages.status(format_args!("{title}: {}", side.spread.add(&profile)));
        }
        Ok(())
    }

    /// These are runs of their own, so that timing the waits does not weigh on the measured ones.
    /// The verdict is already made, so a failure here only gives a warning.
    fn compare_waits(&mut self, count: u32) -> Option<Comparison> {
        let mut profiles = [Vec::new(), Vec::new()];
        let recorded = turns(0..count, 2).try_for_each(|(number, index)| {
            let side = &self.sides[index];
            let setup = self.arguments.method.prepare_for_waits(side.description.clone())?;
            profiles[index].push(self.runner.record(side, setup, &side.title("run for waits", number, count))?);
            Ok(())
        });
        let compared = recorded.and_then(|()| self.arguments.comparison.compare_waits([&profiles[0], &profiles[1]]));
        compared.inspect_err(|failure| self.runner.messages.warn(format_args!("cannot name the waits: {failure}"))).ok()
    }
}

/// Each run's number and side. The sides take turns to go first, so a steady drift favours neither.
fn turns(rounds: Range<u32>, sides: usize) -> impl Iterator<Item = (u32, usize)> {
    rounds.flat_map(move |round| (0..sides).map(move |turn| (round + 1, (turn + round as usize) % sides)))
}
