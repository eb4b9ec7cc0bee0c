//! What is stored of a command line. People share profiles, and arguments can be passwords, so by default
//! only the program stays, with its script or module.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Whatever another program's first argument is, it is not taken for a script.
static RUNS_SCRIPTS: LazyLock<Regex> = LazyLock::new(|| {
    let names =
        "(ba|da|k|z)?sh|node(js)?|bun|deno|ruby|perl|php|lua(jit)?|Rscript|julia|java|dotnet|torchrun|deepspeed";
    Regex::new(&format!(r"^({names})[\d.]*$")).expect("the pattern is valid")
});
static IS_PYTHON: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(i?python|pypy)[\d.]*(t|d|td|-dbg)?$").expect("the pattern is valid"));
const SCRIPT_ENDINGS: [&str; 14] =
    [".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".R", ".jl", ".jar", ".dll"];
/// sampler's own options whose value is a shell command.
const SHELL_OPTIONS: [&str; 2] = ["--base", "--new"];

/// This process's own, in which the commands to run are shortened unless `keeps_arguments`.
pub fn own(keeps_arguments: bool) -> Vec<String> {
    let mut words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    if keeps_arguments {
        return words;
    }
    let command = words.split_off(words.iter().position(|word| word == "--").map_or(words.len(), |at| at + 1));
    for index in 1..words.len() {
        if SHELL_OPTIONS.contains(&words[index - 1].as_str()) {
            words[index] = shell_without_arguments(&words[index]);
        } else if let Some((option, text)) = words[index].split_once('=').filter(|pair| SHELL_OPTIONS.contains(&pair.0))
        {
            words[index] = format!("{option}={}", shell_without_arguments(text));
        }
    }
    [words, without_arguments(&command)].concat()
}

pub fn without_arguments(words: &[String]) -> Vec<String> {
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    // A process that has set its own title has all of it in the first word.
    let program =
        if Path::new(program).exists() { program } else { program.split_whitespace().next().unwrap_or_default() };
    let name = program.rsplit('/').next().unwrap_or_default();
    let script = if IS_PYTHON.is_match(name) {
        python_script(arguments)
    } else {
        script(arguments).filter(|_| RUNS_SCRIPTS.is_match(name)).into_iter().collect()
    };
    [program].into_iter().chain(script).map(str::to_owned).collect()
}

/// The first command of a shell's text, after any `cd` and any variables that it sets.
pub fn shell_without_arguments(text: &str) -> String {
    let words = shlex::split(text).unwrap_or_default();
    let mut words = words.as_slice();
    while let [cd, _, and, rest @ ..] = words
        && (cd.as_str(), and.as_str()) == ("cd", "&&")
    {
        words = rest;
    }
    let (variables, command) = words.split_at(words.iter().take_while(|word| word.contains('=')).count());
    // In `A=$(echo secret) run`, the next word is no program.
    let is_plain = !variables.iter().any(|word| word.contains(['(', '{', '`']));
    let kept = without_arguments(command);
    let is_clear = is_plain && !kept.is_empty() && kept.iter().all(|word| is_path(word));
    if is_clear { kept.join(" ") } else { "sh".to_owned() }
}

fn is_path(word: &str) -> bool {
    word.chars().all(|letter| letter.is_alphanumeric() || "_-./+~".contains(letter))
}

/// Follows the interpreter's own reading of its options, which may be joined, as in `-um`.
fn python_script(arguments: &[String]) -> Vec<&str> {
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let Some(letters) = word.strip_prefix('-') else { return vec![word] };
        match letters {
            "-" => return words.take(1).collect(),
            "-check-hash-based-pycs" => drop(words.next()),
            _ if letters.is_empty() || letters.starts_with('-') => break,
            _ => {
                let Some(at) = letters.find(['c', 'm', 'W', 'X']) else { continue };
                let value = Some(&letters[at + 1..]).filter(|joined| !joined.is_empty()).or_else(|| words.next());
                match &letters[at..=at] {
                    "c" => break,
                    "m" => return ["-m"].into_iter().chain(value).collect(),
                    _ => {}
                }
            }
        }
    }
    Vec::new()
}

/// After an option, a word may be that option's value, so there only its ending tells a script.
fn script(arguments: &[String]) -> Option<&str> {
    let (at, word) = arguments.iter().enumerate().find(|(_, word)| !word.starts_with('-'))?;
    let has_ending = is_path(word) && SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending));
    (at == 0 || has_ending).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_and_its_script_stay() {
        for (text, kept) in [
            ("mysql -psecret db", "mysql"),
            ("./tool secret.py", "./tool"),
            ("env KEY=secret python3 app.py", "env"),
            ("/usr/bin/python3.12 -u -X dev -Wignore app.py secret", "/usr/bin/python3.12 app.py"),
            ("python -um http.server secret", "python -m http.server"),
            ("python -mpkg secret", "python -m pkg"),
            ("python -Bc 'login(1)' secret", "python"),
            ("python - secret", "python"),
            ("node --max-old-space-size=64 app.js secret", "node app.js"),
            ("java -Dpassword=secret -jar app.jar secret", "java app.jar"),
            ("bash -c 'curl -u me:secret x.sh'", "bash"),
            ("perl -e secret", "perl"),
            ("sh deploy secret", "sh deploy"),
            ("cd app && KEY='a secret' python3 run.py secret | grep secret", "python3 run.py"),
            ("KEY=$(echo secret word) run", "sh"),
            ("true;login secret", "sh"),
            ("run 'secret", "sh"),
        ] {
            assert_eq!(shell_without_arguments(text), kept);
        }
        assert_eq!(without_arguments(&["worker: db secret".to_owned()]), ["worker:"]);
    }
}
