//! `strobeclient`, the name by which PyTorch calls `sampler strobeclient`.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let beside = env::current_exe().map(|own| own.with_file_name("sampler")).ok().filter(|path| path.is_file());
    let error =
        Command::new(beside.unwrap_or("sampler".into())).arg("strobeclient").args(env::args_os().skip(1)).exec();
    eprintln!("strobeclient: error: cannot start sampler: {error}; install the two in one folder");
    ExitCode::from(127)
}
