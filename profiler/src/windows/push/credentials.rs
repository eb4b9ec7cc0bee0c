//! Who pushes, from the environment or a file. No error repeats what they hold.

use std::env;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::fcntl::OFlag;
use sampler_system::files::open_to_read;

pub const VARIABLES: [&str; 3] = ["SAMPLER_PUSH_TOKEN", "SAMPLER_PUSH_USER", "SAMPLER_PUSH_PASSWORD"];
const MOST_BYTES: u64 = 16 << 10;

pub enum Credentials {
    Fixed(Secret),
    /// Read for each push, so that it can rotate.
    File(PathBuf),
}

#[derive(Clone)]
pub struct Secret {
    /// The value of the `Authorization` header.
    pub header: String,
    /// The token or the password.
    bare: String,
}

impl Credentials {
    /// A file comes before the environment.
    pub fn find(file: Option<PathBuf>) -> Result<Option<Self>> {
        if let Some(path) = file {
            return read(&path).map(|_| Some(Self::File(path)));
        }
        let set = |name| env::var_os(name).filter(|value| !value.is_empty());
        let secret = match VARIABLES.map(|name| set(name).map(|value| value.to_string_lossy().trim().to_owned())) {
            [None, None, None] => return Ok(None),
            [Some(token), None, None] => Secret::bearer(&token).context(VARIABLES[0])?,
            [None, Some(user), Some(password)] => Secret::basic(&user, &password).context(VARIABLES[1])?,
            _ => bail!("set either {} alone, or both {} and {}", VARIABLES[0], VARIABLES[1], VARIABLES[2]),
        };
        Ok(Some(Self::Fixed(secret)))
    }

    pub fn current(&self) -> Result<Secret> {
        match self {
            Self::Fixed(secret) => Ok(secret.clone()),
            Self::File(path) => read(path),
        }
    }
}

impl Secret {
    fn bearer(token: &str) -> Result<Self> {
        let is_one_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_one_word, "a token must be one word of ASCII characters");
        Ok(Self { header: format!("Bearer {token}"), bare: token.to_owned() })
    }

    fn basic(user: &str, password: &str) -> Result<Self> {
        ensure!(!user.contains(':'), "a user's name cannot hold a colon");
        Ok(Self {
            header: format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))),
            bare: password.to_owned(),
        })
    }

    fn parse(text: &str) -> Result<Self> {
        let line = text.trim_start_matches('\u{feff}').trim();
        ensure!(!line.is_empty() && !line.contains(char::is_control), "it must hold one line: TOKEN, or USER:PASSWORD");
        match (line.strip_prefix("Bearer "), line.split_once(':')) {
            (Some(token), _) => Self::bearer(token.trim()),
            (None, Some((user, password))) => Self::basic(user, password),
            (None, None) => Self::bearer(line),
        }
    }

    /// A server may repeat the request in its answer.
    pub fn hide_in(&self, text: &str) -> String {
        let forms = [self.header.rsplit(' ').next().unwrap_or_default(), &self.bare];
        forms.iter().filter(|form| !form.is_empty()).fold(text.to_owned(), |text, form| text.replace(form, "[hidden]"))
    }
}

fn read(path: &Path) -> Result<Secret> {
    let secret = read_text(path, MOST_BYTES).and_then(|text| Secret::parse(&text));
    secret.map_err(|error| anyhow!("cannot use the credentials in {}: {error}", path.display()))
}

/// A pipe is refused, since it could not be read again.
pub(super) fn read_text(path: &Path, most_bytes: u64) -> Result<String> {
    let (file, mut bytes) = (open_to_read(path, OFlag::O_NONBLOCK)?, Vec::new());
    ensure!(file.metadata()?.is_file(), "it is no regular file");
    ensure!(
        file.take(most_bytes + 1).read_to_end(&mut bytes)? as u64 <= most_bytes,
        "it is over {} KiB",
        most_bytes >> 10
    );
    String::from_utf8(bytes).ok().context("it is not text; save it as UTF-8")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for (line, header) in
            [("abc", "Bearer abc"), ("Bearer 1:abc", "Bearer 1:abc"), ("me:p:w d", "Basic bWU6cDp3IGQ=")]
        {
            for text in [line.to_owned(), format!("{line}\n"), format!("\u{feff}{line} \r\n\r\n")] {
                assert_eq!(Secret::parse(&text).unwrap().header, header);
            }
        }
        for text in ["", "\n", "abc\r\nX-Other: 1", "two words", "é"] {
            assert!(Secret::parse(text).is_err(), "{text}");
        }
    }
}
