//! How much the runs of one command differ from each other.

use std::fmt;

use sampler_formats::text::counted;
use sampler_profile::Profile;

#[derive(Default)]
pub struct Spread {
    /// One value for each run, by what is measured.
    measures: Vec<(Measure, Vec<f64>)>,
}

#[derive(Clone, Copy)]
enum Measure {
    Elapsed,
    Cpu,
    Instructions,
}

impl Measure {
    fn number(self, value: f64) -> String {
        format!("{value:.*}", if matches!(self, Self::Instructions) { 0 } else { 3 })
    }

    fn phrase(self, value: f64) -> String {
        let unit = match self {
            Self::Elapsed => "s elapsed",
            Self::Cpu => "s of CPU",
            Self::Instructions => "instructions",
        };
        format!("{} {unit}", self.number(value))
    }
}

impl Spread {
    /// Gives this run's own figures, as a phrase.
    pub fn add(&mut self, profile: &Profile) -> String {
        let figures = if profile.health.is_some() {
            vec![(Measure::Elapsed, profile.run.duration_seconds), (Measure::Cpu, profile.run.cpu_seconds)]
        } else {
            let counts =
                profile.aggregates.iter().filter(|aggregate| aggregate.event == 0).map(|aggregate| aggregate.weight);
            vec![(Measure::Instructions, counts.sum::<u64>() as f64)]
        };
        if self.measures.is_empty() {
            self.measures = figures.iter().map(|&(measure, _)| (measure, Vec::new())).collect();
        }
        self.measures.iter_mut().zip(&figures).for_each(|((_, values), (_, value))| values.push(*value));
        figures.iter().map(|(measure, value)| measure.phrase(*value)).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.measures.first().map_or(0, |(_, values)| values.len());
        formatter.write_str(&counted(runs as u64, "run"))?;
        for (measure, values) in &self.measures {
            let mean = values.iter().sum::<f64>() / runs as f64;
            write!(formatter, ", {}", measure.phrase(mean))?;
            if runs > 1 && mean > 0.0 {
                let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (runs - 1) as f64;
                let [least, most] =
                    [f64::min, f64::max].map(|pick| measure.number(values.iter().copied().fold(mean, pick)));
                write!(formatter, " ± {:.1}% ({least} to {most})", 100.0 * variance.sqrt() / mean)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_mean_the_deviation_and_the_range() {
        let spread = |values: &[f64]| Spread { measures: vec![(Measure::Cpu, values.to_vec())] }.to_string();
        assert_eq!(spread(&[3.0, 1.0, 2.0]), "3 runs, 2.000 s of CPU ± 50.0% (1.000 to 3.000)");
        assert_eq!(spread(&[2.0]), "1 run, 2.000 s of CPU");
        assert_eq!(spread(&[0.0, 0.0]), "2 runs, 0.000 s of CPU");
    }
}
