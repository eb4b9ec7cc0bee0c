//! Booting a guest. It is emulated, so the host needs neither KVM nor root, and has no network.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Machine;
use crate::command::Checked;
use crate::cpu::Cpu;
use crate::install;

/// All that the guest's kernel and programs printed.
pub const CONSOLE_FILE: &str = "console.log";
/// What the guest wrote to its second serial port, a channel that needs no kernel module.
const ARCHIVE_FILE: &str = "results.tar.gz";
const MONITOR_SOCKET: &str = "monitor";
/// Only there to turn a hang into a failure.
const TIME_LIMIT: &str = "15m";

/// Debian 12's QEMU 7.2 can keep running a breakpoint that the guest's kernel has patched out again, which
/// hangs the guest. There the backport is used, with the libraries that the installed one brings.
fn emulator(cpu: Cpu) -> Result<Command> {
    let package = if cpu == Cpu::Arm64 { "qemu-system-arm" } else { "qemu-system-x86" };
    install::apt(&[package])?;
    let (mut qemu, program) = (Command::new("timeout"), format!("qemu-system-{}", cpu.name()));
    qemu.args(["--foreground", TIME_LIMIT]);
    if install::is_bookworm() {
        let packages = [package, "qemu-system-common", "qemu-system-data", "seabios"];
        let usr = install::backport(package, &packages)?.join("usr");
        qemu.env("QEMU_MODULE_DIR", usr.join("lib/x86_64-linux-gnu/qemu")).arg(usr.join("bin").join(program));
        qemu.arg("-L").arg(usr.join("share/qemu")).arg("-L").arg(usr.join("share/seabios"));
    } else {
        qemu.arg(program);
    }
    Ok(qemu)
}

/// Runs the guest until it powers off, and unpacks the files that it sent into `results`.
///
/// Now and then even the backport runs such a stale breakpoint, and the guest's kernel panics on it. That says
/// nothing about the program under test, so the guest is then booted again. Any other failure stands.
pub(super) fn boot(kernel: &Path, initramfs: &Path, machine: Machine, results: &Path) -> Result<()> {
    const MORE_BOOTS: usize = 2;
    let mut outcome = boot_once(kernel, initramfs, machine, results);
    for _ in 0..MORE_BOOTS {
        let console = fs::read(results.join(CONSOLE_FILE)).unwrap_or_default();
        if outcome.is_ok() || !ran_stale_breakpoint(&String::from_utf8_lossy(&console)) {
            break;
        }
        println!("the emulator ran a breakpoint that was no longer in memory; booting again");
        outcome = boot_once(kernel, initramfs, machine, results);
    }
    outcome
}

/// The kernel's report marks the byte after the breakpoint. A real breakpoint before it would read `cc`.
fn ran_stale_breakpoint(console: &str) -> bool {
    let code = console.split_once("int3: 0000 [#1]").and_then(|(_, report)| report.split_once("Code: "));
    code.and_then(|(_, code)| code.split_once(" <")).is_some_and(|(before, _)| !before.ends_with("cc"))
}

fn boot_once(kernel: &Path, initramfs: &Path, machine: Machine, results: &Path) -> Result<()> {
    let (cpu, count, parameters) = match machine {
        Machine::WithoutPmu => ("qemu64", "2", "console=ttyS0"),
        // QEMU's default CPU is AMD's, which has no PEBS. CPU 2 only sends the NMIs, and most others idle.
        Machine::WithSimulatedPmu => {
            ("qemu64,vendor=GenuineIntel,family=6,model=85", "8", "console=ttyS0 tsc=reliable isolcpus=2")
        }
        // The real algorithm of pointer authentication is very slow to emulate.
        Machine::Arm64 => ("max,pauth-impdef=on", "2", "console=ttyAMA0"),
    };
    // The guest's tests of its timer and of its TSC fail at random when the host is busy.
    let parameters = format!("{parameters} quiet no_timer_check panic=-1");
    let mut qemu = emulator(machine.cpu())?;
    qemu.args(["-accel", "tcg,thread=multi", "-m", "1536", "-cpu", cpu, "-smp", count]);
    qemu.args(["-machine", if machine == Machine::Arm64 { "virt" } else { "pc" }]);
    qemu.args(["-nic", "none", "-display", "none", "-no-reboot"])
        .args(["-monitor", &format!("unix:{MONITOR_SOCKET},server=on,wait=off")])
        .args(["-serial", &format!("file:{CONSOLE_FILE}")])
        .args(["-serial", &format!("file:{ARCHIVE_FILE}")])
        .args(["-serial", "stdio", "-append", &parameters])
        .arg("-kernel")
        .arg(kernel)
        .arg("-initrd")
        .arg(initramfs);
    let mut qemu = qemu.current_dir(results).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let relayed = relay_stepping(BufReader::new(qemu.stdout.take().context("QEMU has no output")?), results);
    let status = qemu.wait()?;
    ensure!(status.success(), "QEMU failed ({status})");
    Command::new("tar")
        .args(["--extract", "--gzip", "--touch", "--file", ARCHIVE_FILE])
        .current_dir(results)
        .run()
        .context("it sent no results")?;
    relayed
}

/// The guest writes `on` or `off` to its third serial port, to have each instruction emulated on its own.
fn relay_stepping(requests: impl BufRead, results: &Path) -> Result<()> {
    let mut monitor = None;
    for request in requests.lines() {
        let switch = if request?.trim() == "on" { "on" } else { "off" };
        let monitor = match &mut monitor {
            Some(monitor) => monitor,
            None => monitor.insert(UnixStream::connect(results.join(MONITOR_SOCKET))?),
        };
        writeln!(monitor, "one-insn-per-tb {switch}")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_breakpoint_that_is_not_in_memory_is_the_emulators() {
        assert!(ran_stale_breakpoint("Oops: int3: 0000 [#1] SMP\nCode: 03 00 00 0f <1f> 44 00"));
        assert!(!ran_stale_breakpoint("Oops: int3: 0000 [#1] SMP\nCode: 03 00 00 cc <1f> 44 00"));
        assert!(!ran_stale_breakpoint("Oops: 0002 [#1] SMP\nCode: 03 00 00 0f <1f> 44 00"));
    }
}
