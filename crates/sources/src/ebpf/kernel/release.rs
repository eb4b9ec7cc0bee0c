//! Whether the running kernel is safe to profile on.

use std::fs::read_to_string;

use anyhow::{Result, bail};
use nix::sys::utsname::uname;

use super::btf::Btf;

type Version = [u32; 3];

/// With `CONFIG_HARDENED_USERCOPY`, these take `vmap_area_lock` when a program reads a process's memory.
/// A sample that interrupts the lock's holder then hangs its CPU for good. Commit d319f344561d fixed it.
const MAY_FREEZE: [std::ops::Range<Version>; 2] = [[5, 19, 0]..[6, 1, 36], [6, 2, 0]..[6, 3, 10]];
const OVERRIDE: &str = "SAMPLER_KERNEL_IS_PATCHED";

/// Says why reading a target's memory is safe on this kernel, or refuses it.
pub fn check_user_copies() -> Result<String> {
    let version = running_version()?;
    let [major, minor, patch] = version;
    if !MAY_FREEZE.iter().any(|versions| versions.contains(&version)) {
        return Ok(format!("Linux {major}.{minor}.{patch} does not freeze on eBPF's reads"));
    }
    if !Btf::with_kernels(|btf| Ok(btf.has_function("__check_object_size")))? {
        return Ok("not hardened, so eBPF's reads cannot freeze it".to_owned());
    }
    if read_to_string("/proc/cmdline").unwrap_or_default().split_whitespace().any(turns_hardening_off) {
        return Ok("not hardened since boot, so eBPF's reads cannot freeze it".to_owned());
    }
    if std::env::var_os(OVERRIDE).is_some_and(|value| value == "1") {
        return Ok(format!("{OVERRIDE} says that this kernel has the fix d319f344561d"));
    }
    bail!(
        "unsafe kernel: Linux {major}.{minor}.{patch} can freeze when eBPF reads a process's memory; upgrade to 6.1.36, 6.3.10 or later, or boot with hardened_usercopy=off. If your distribution has added the fix (commit d319f344561d), run `sudo {OVERRIDE}=1 sampler`"
    )
}

/// On x86-64, some releases return from a probed function through a new system call, for which a seccomp filter kills
/// the process. A target can install one at any time. Later releases let that call pass every filter.
pub fn check_return_probes() -> Result<()> {
    const MAY_KILL: [std::ops::Range<Version>; 2] = [[6, 11, 0]..[6, 12, 14], [6, 13, 0]..[6, 13, 3]];
    let version @ [major, minor, patch] = running_version()?;
    if cfg!(target_arch = "x86_64") && MAY_KILL.iter().any(|versions| versions.contains(&version)) {
        bail!(
            "unsafe kernel: on Linux {major}.{minor}.{patch}, the probes of --mode memory kill a process that has a seccomp filter; upgrade to 6.12.14, 6.13.3 or later"
        );
    }
    Ok(())
}

fn running_version() -> Result<Version> {
    let names = uname()?;
    let signature = read_to_string("/proc/version_signature").unwrap_or_default();
    Ok(upstream_version(&names.release().to_string_lossy(), &names.version().to_string_lossy(), &signature))
}

fn turns_hardening_off(parameter: &str) -> bool {
    parameter.strip_prefix("hardened_usercopy=").is_some_and(|value| ["off", "0", "n", "N"].contains(&value))
}

/// Debian and Ubuntu call all of a series `6.1.0-N`. Debian has the true version in `uname -v`, and
/// Ubuntu at the end of `/proc/version_signature`.
fn upstream_version(release: &str, build: &str, signature: &str) -> Version {
    let debians = build.split_whitespace().skip_while(|&word| word != "Debian").nth(1);
    let named = parse(release);
    let others = [debians, signature.split_whitespace().last()].into_iter().flatten().map(parse);
    others.filter(|other| other[..2] == named[..2]).fold(named, Version::max)
}

fn parse(version: &str) -> Version {
    let start = version.split(|character: char| !character.is_ascii_digit() && character != '.').next();
    let mut numbers = start.unwrap_or_default().split('.').map(|number| number.parse().unwrap_or(0));
    [(); 3].map(|()| numbers.next().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_versions_that_may_freeze_are_found_behind_distributions_names() {
        let debian = |version| format!("#1 SMP PREEMPT_DYNAMIC Debian {version} (2023-05-08)");
        for (release, build, signature, may_freeze) in [
            ("5.18.19", String::new(), "", false),
            ("5.19.0-rc1", String::new(), "", true),
            ("6.1.35-1-lts", String::new(), "", true),
            ("6.1.36", String::new(), "", false),
            ("6.1-40", String::new(), "", true),
            ("6.2.16-300.fc38.x86_64", String::new(), "", true),
            ("6.3.9", String::new(), "", true),
            ("6.3.10", String::new(), "", false),
            ("6.1.0-9-amd64", debian("6.1.27-1"), "", true),
            ("6.1.0-10-amd64", debian("6.1.38-2"), "", false),
            ("6.1.0-0.deb11.11-amd64", debian("6.1.38-4~bpo11+1"), "", false),
            ("6.1.0-1024-oem", String::new(), "Ubuntu 6.1.0-1024.24-oem 6.1.53\n", false),
            ("6.2.0-39-generic", String::new(), "Ubuntu 6.2.0-39.40-generic 6.2.16\n", true),
        ] {
            let version = upstream_version(release, &build, signature);
            assert_eq!(MAY_FREEZE.iter().any(|versions| versions.contains(&version)), may_freeze, "{release}");
        }
    }
}
