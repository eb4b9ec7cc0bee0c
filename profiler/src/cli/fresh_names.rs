//! Names for outputs that the user did not name.

use std::path::PathBuf;

use sampler_formats::{FileFormat, Format};

pub fn fit_for_a_name(subject: &str) -> String {
    subject
        .chars()
        .take(40)
        .map(|character| if character.is_alphanumeric() || "._-".contains(character) { character } else { '_' })
        .collect()
}

/// In the current folder. They differ only in their endings.
pub fn fresh_files(subject: &str, formats: &[Format]) -> Vec<(PathBuf, Format)> {
    let endings: Vec<_> = formats.iter().map(|&format| format.ending()).collect();
    let stem = free_stem(subject, &endings);
    endings.iter().zip(formats).map(|(ending, &format)| (format!("{stem}{ending}").into(), format)).collect()
}

pub fn fresh_folder(subject: &str) -> PathBuf {
    free_stem(subject, &[""]).into()
}

fn free_stem(subject: &str, endings: &[&str]) -> String {
    let stem = format!("sampler-{}-{}", fit_for_a_name(subject), jiff::Zoned::now().strftime("%Y%m%d-%H%M%S"));
    let is_taken = endings.iter().any(|ending| std::fs::symlink_metadata(format!("{stem}{ending}")).is_ok());
    if is_taken { format!("{stem}-{}", std::process::id()) } else { stem }
}
