//! The licence texts of the crates that are linked in, which must go with every copy.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::command::Checked;
use crate::cpu::Cpu;
use crate::workspace;

const NOTICE_NAMES: [&str; 4] = ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"];

/// A list of the crates, and then each distinct text once, under the names of those that carry it.
pub fn of_all_crates() -> Result<String> {
    let tree = workspace::cargo()
        .args(["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none"])
        .args(Cpu::ALL.map(|cpu| format!("--target={}", cpu.rust_target())))
        .read()?;
    let linked: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata = workspace::cargo()
        .args(["metadata", "--locked", "--format-version=1"])
        .args(Cpu::ALL.map(|cpu| format!("--filter-platform={}", cpu.rust_target())))
        .read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut notices = "sampler contains these crates, under these licences.\n\n".to_owned();
    let mut carriers = BTreeMap::<String, Vec<String>>::new();
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let field = |key: &str| package[key].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        // The workspace's own crates are listed with their paths, and so do not match.
        if linked.contains(name.as_str()) {
            // A few crates are published without their licence's text, which is then in the repository.
            writeln!(notices, "{name}: {} {}", field("license"), field("repository"))?;
            for text in texts_beside(Path::new(field("manifest_path")))? {
                carriers.entry(text).or_default().push(name.clone());
            }
        }
    }
    for (text, names) in carriers {
        write!(notices, "\n======== {}\n\n{text}\n", names.join(", "))?;
    }
    Ok(notices)
}

fn texts_beside(manifest: &Path) -> Result<BTreeSet<String>> {
    let mut texts = BTreeSet::new();
    for entry in fs::read_dir(manifest.parent().context("a manifest has a folder")?)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if NOTICE_NAMES.iter().any(|start| name.starts_with(start)) && entry.path().is_file() {
            texts.insert(String::from_utf8_lossy(&fs::read(entry.path())?).trim_end().to_owned());
        }
    }
    Ok(texts)
}
