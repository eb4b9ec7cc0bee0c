//! The manual points only at what exists: pages, headings, source files and options.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use sampler_tests::{Scratch, Test, read_text, run, sampler, test, tools};

pub fn tests() -> Vec<Test> {
    vec![
        test!(each_link_leads_to_a_page_and_heading),
        test!(each_source_file_that_is_named_exists),
        test!(each_option_of_a_command_is_in_its_help),
    ]
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// Each match's first group, with its page.
fn in_all_pages(pattern: &str) -> Vec<(PathBuf, String)> {
    let (pattern, root) = (Regex::new(pattern).unwrap(), tools::checkout());
    let mut pages = files_below(&root.join("docs"));
    pages.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.extend(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name)));
    let mut found = Vec::new();
    for page in pages {
        found.extend(pattern.captures_iter(&read_text(&page)).map(|groups| (page.clone(), groups[1].to_owned())));
    }
    assert!(found.len() > 20, "{pattern} finds too little to show anything");
    found
}

/// As GitHub makes them.
fn anchors_of(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let is_dropped = |character: char| !character.is_alphanumeric() && !" -_".contains(character);
        heading.trim_start_matches('#').trim().to_lowercase().replace(is_dropped, "").replace(' ', "-")
    };
    read_text(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn each_link_leads_to_a_page_and_heading(_: &Scratch) {
    let mut links = in_all_pages(r"\]\(([^):]+)\)");
    links.retain(|(page, link)| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
        !target.exists() || (!anchor.is_empty() && !anchors_of(&target).iter().any(|known| known == anchor))
    });
    assert_eq!(links, []);
}

fn each_source_file_that_is_named_exists(_: &Scratch) {
    let folders = ["crates", "profiler/src", "profiler-ebpf/src", "tests/src", "tests/tests", "xtask/src"];
    let sources = folders.map(|folder| files_below(&tools::checkout().join(folder))).concat();
    let mut named = in_all_pages(r"`(?:ebpf:)?([a-z_/0-9-]+\.rs)`");
    named.retain(|(_, name)| !sources.iter().any(|path| path.ends_with(name)));
    assert_eq!(named, []);
}

fn each_option_of_a_command_is_in_its_help(scratch: &Scratch) {
    let mut unknown = Vec::new();
    for (page, command) in in_all_pages(r"(?m)(?:^    |`)(?:sudo )?sampler ([^`#|&\n]+)") {
        let words: Vec<_> = command.split_whitespace().take_while(|&word| word != "--").collect();
        let is_name = |word: &&&str| word.chars().all(|character| character.is_ascii_alphabetic());
        let help = run(sampler(scratch).args(words.iter().take_while(is_name)).arg("--help")).stdout;
        let known: Vec<_> = help.split([' ', ',', '\n', ']']).collect();
        let is_quoted = |index| words[..index].concat().matches(['\'', '"']).count() % 2 == 1;
        let options = words.iter().enumerate().filter(|&(index, word)| word.len() > 1 && !is_quoted(index));
        let options = options.filter_map(|(_, word)| word.split('=').next().filter(|word| word.starts_with('-')));
        unknown.extend(options.filter(|option| !known.contains(option)).map(|option| format!("{page:?}: {option}")));
    }
    assert_eq!(unknown, [""; 0]);
}
