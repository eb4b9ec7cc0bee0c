//! Textbook statistics, with nothing in them about profiles.

use statrs::distribution::{ContinuousCDF, StudentsT};

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// The sample variance, or 0 for a single value.
pub fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64
}

/// Each value comes with its weight. `None` if there are none.
pub fn weighted_median(mut values: Vec<(f64, f64)>) -> Option<f64> {
    values.sort_by(|left, right| left.0.total_cmp(&right.0));
    let mut left = values.iter().map(|value| value.1).sum::<f64>() / 2.0;
    let middle = values.iter().find(|value| {
        left -= value.1;
        left <= 0.0
    });
    middle.or(values.last()).map(|value| value.0)
}

fn student(degrees_of_freedom: f64) -> Option<StudentsT> {
    StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()
}

/// The one-sided p-value of a t statistic.
pub fn upper_tail(score: f64, degrees_of_freedom: f64) -> f64 {
    student(degrees_of_freedom).filter(|_| !score.is_nan()).map_or(1.0, |student| student.sf(score.clamp(-1e9, 1e9)))
}

/// The t statistic whose one-sided p-value is `significance`.
pub fn critical_score(significance: f64, degrees_of_freedom: f64) -> f64 {
    student(degrees_of_freedom).map_or(f64::INFINITY, |student| -student.inverse_cdf(significance))
}

/// Which of these p-values pass Holm's correction at the level `alpha`.
pub fn holm(p_values: &[f64], alpha: f64) -> Vec<bool> {
    let mut order: Vec<_> = (0..p_values.len()).collect();
    order.sort_by(|&left, &right| p_values[left].total_cmp(&p_values[right]));
    let mut passes = vec![false; p_values.len()];
    let passing =
        order.iter().enumerate().take_while(|&(rank, &at)| p_values[at] * (p_values.len() - rank) as f64 <= alpha);
    passing.for_each(|(_, &at)| passes[at] = true);
    passes
}

/// The difference of two means. Each side needs two values.
pub struct Difference {
    pub estimate: f64,
    pub error: f64,
    pub degrees_of_freedom: f64,
}

impl Difference {
    /// By Welch's t-test, which allows unequal variances.
    pub fn unpaired(base: &[f64], new: &[f64]) -> Self {
        let [(a, count_a), (b, count_b)] =
            [base, new].map(|side| (variance(side) / side.len() as f64, side.len() as f64));
        let degrees_of_freedom = (a + b).powi(2) / (a * a / (count_a - 1.0) + b * b / (count_b - 1.0));
        let degrees_of_freedom =
            if degrees_of_freedom.is_finite() { degrees_of_freedom } else { count_a + count_b - 2.0 };
        Self { estimate: mean(new) - mean(base), error: (a + b).sqrt(), degrees_of_freedom }
    }

    pub fn paired(base: &[f64], new: &[f64]) -> Self {
        let differences: Vec<_> = base.iter().zip(new).map(|(base, new)| new - base).collect();
        let count = differences.len() as f64;
        Self {
            estimate: mean(&differences),
            error: (variance(&differences) / count).sqrt(),
            degrees_of_freedom: count - 1.0,
        }
    }

    /// Half the width of the confidence interval at this significance level.
    pub fn margin(&self, significance: f64) -> f64 {
        critical_score(significance / 2.0, self.degrees_of_freedom) * self.error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_close(ours: f64, scipy: f64) {
        assert!((ours / scipy - 1.0).abs() < 1e-6, "{ours}, not {scipy}");
    }

    /// From `scipy.stats.t.sf` and `t.isf`.
    #[test]
    fn tails_are_scipys() {
        assert_close(upper_tail(2.0, 4.0), 5.805826176e-02);
        assert_close(upper_tail(-1.0, 7.5), 8.257619872e-01);
        assert_close(upper_tail(4.5, 32.0), 4.221296612e-05);
        assert_close(upper_tail(5.0, 10000.0), 2.915163307e-07);
        assert_close(critical_score(0.025, 3.0), 3.182446305);
        assert_close(critical_score(0.0005, 32.0), 3.621802260);
        assert_close(critical_score(0.0005, 10000.0), 3.291499966);
    }

    /// From `scipy.stats.ttest_ind(new, base, equal_var=False)`.
    #[test]
    fn welchs_test_is_scipys() {
        let welch = Difference::unpaired(&[2.0, 2.3, 1.9, 2.1], &[2.6, 2.2, 3.1, 2.7, 2.4]);
        assert_close(welch.degrees_of_freedom, 6.118343218);
        assert_close(welch.estimate - welch.margin(0.05), 0.101116011);
        assert_close(welch.estimate + welch.margin(0.05), 0.948883989);
    }

    /// The differences are 1, 2, 3 and 2, whose variance is 2/3.
    #[test]
    fn pairs_cancel_what_they_share() {
        let paired = Difference::paired(&[10.0, 50.0, 20.0, 90.0], &[11.0, 52.0, 23.0, 92.0]);
        assert_close(paired.estimate, 2.0);
        assert_close(paired.margin(0.05), 3.182446305 * (2.0_f64 / 3.0 / 4.0).sqrt());
    }

    #[test]
    fn holm_stops_at_the_first_failure() {
        assert_eq!(holm(&[0.03, 0.012, 0.016, 0.04], 0.05), [false, true, true, false]);
        assert_eq!(holm(&[0.02, 0.02, 0.02], 0.05), [false; 3]);
    }

    #[test]
    fn the_median_follows_the_weights() {
        assert_eq!(weighted_median(vec![(3.0, 1.0), (1.0, 1.0), (2.0, 1.0)]), Some(2.0));
        assert_eq!(weighted_median(vec![(3.0, 5.0), (1.0, 1.0), (2.0, 1.0)]), Some(3.0));
    }
}
