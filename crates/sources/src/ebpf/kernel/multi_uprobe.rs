//! Uprobes that share one link, which Linux has from 6.6.
//!
//! The kernel takes some 50 ms to remove a uprobe that is a perf event, and does one at a time on the whole machine.
//! Links go side by side. aya has them only in releases that need Rust 1.98, so this loads their programs itself.
#![allow(unsafe_code, reason = "the bpf system call")]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::Map;
use aya_obj::Object;
use aya_obj::generated::{bpf_attach_type, bpf_cmd, bpf_prog_type};
use nix::errno::Errno;
use nix::libc;
use sampler_system::ids::Pid;

const ATTACH_TYPE: u32 = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;

// These three are the parts of the kernel's `bpf_attr` that its commands read.

#[repr(C)]
struct LoadBtf {
    bytes: u64,
    log: u64,
    length: u64,
}

#[derive(Default)]
#[repr(C)]
struct LoadProgram {
    program_type: u32,
    instruction_count: u32,
    instructions: u64,
    license: u64,
    log_version_and_flags: [u64; 3],
    name: [u8; 16],
    interface: u32,
    attach_type: u32,
    btf: u32,
    function_bytes: u32,
    functions: u64,
    function_count: u64,
}

#[derive(Default)]
#[repr(C)]
struct CreateLink {
    program: u64,
    attach_type: u64,
    path: u64,
    offsets: u64,
    semaphores_and_cookies: [u64; 2],
    count: u32,
    is_return: u32,
    pid: u64,
}

/// The programs, with the same maps as those that aya has loaded.
pub struct MultiUprobes {
    object: Object,
    btf: OwnedFd,
    /// The programs' instructions hold these descriptors' numbers.
    _maps: Vec<OwnedFd>,
}

impl MultiUprobes {
    /// No map may have been taken from `loaded` yet.
    pub fn new(object: &[u8], loaded: &Ebpf) -> Result<Self> {
        let mut object = Object::parse(object)?;
        let features = aya::features().btf().context("no BTF")?;
        let btf = object.fixup_and_sanitize_btf(features)?.context("no BTF")?.to_bytes();
        let load = LoadBtf { bytes: btf.as_ptr() as u64, log: 0, length: btf.len() as u64 };
        // SAFETY: the bytes outlive the call.
        let btf = unsafe { bpf(bpf_cmd::BPF_BTF_LOAD, &load) }?;

        let definitions = std::mem::take(&mut object.maps);
        let copy = |name: &String| Ok(loaded.map(name).and_then(descriptor).context("no map")?.try_clone_to_owned()?);
        let maps = definitions.keys().map(copy).collect::<Result<Vec<_>>>()?;
        let text = object.functions.keys().map(|&(section, _)| section).collect();
        let named = definitions.iter().zip(&maps).map(|((name, map), own)| (name.as_str(), own.as_raw_fd(), map));
        object.relocate_maps(named, &text)?;
        object.relocate_calls(&text)?;
        Ok(Self { object, btf, _maps: maps })
    }

    pub fn load(&self, name: &str) -> Result<OwnedFd> {
        let program = self.object.programs.get(name).with_context(|| format!("no program {name}"))?;
        let function = &self.object.functions[&program.function_key()];
        let functions = function.func_info.func_info_bytes();
        let load = LoadProgram {
            program_type: bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32,
            instruction_count: function.instructions.len() as u32,
            instructions: function.instructions.as_ptr() as u64,
            license: program.license.as_ptr() as u64,
            name: std::array::from_fn(|index| name.bytes().take(15).nth(index).unwrap_or(0)),
            attach_type: ATTACH_TYPE,
            btf: self.btf.as_raw_fd() as u32,
            function_bytes: function.func_info_rec_size as u32,
            functions: functions.as_ptr() as u64,
            function_count: function.func_info.len() as u64,
            ..LoadProgram::default()
        };
        // SAFETY: all that it points to outlives the call, and has the lengths given.
        Ok(unsafe { bpf(bpf_cmd::BPF_PROG_LOAD, &load) }?)
    }
}

/// Whether this kernel has such links, and applies one to all of a process's threads, as the first releases did not.
/// The fix for that also made a negative pid invalid, which is checked before the path.
pub fn are_usable(program: BorrowedFd<'_>) -> bool {
    let error_for = |pid| link(program, c"/", &[0], pid, false).err().and_then(|error| error.raw_os_error());
    error_for(0) == Some(libc::EBADF) && error_for(u32::MAX) == Some(libc::EINVAL)
}

pub fn attach(program: BorrowedFd<'_>, path: &str, offsets: &[u64], pid: Pid, is_return: bool) -> io::Result<OwnedFd> {
    link(program, &CString::new(path)?, offsets, pid.0, is_return)
}

fn link(program: BorrowedFd<'_>, path: &CStr, offsets: &[u64], pid: u32, is_return: bool) -> io::Result<OwnedFd> {
    let create = CreateLink {
        program: program.as_raw_fd() as u64,
        attach_type: ATTACH_TYPE.into(),
        path: path.as_ptr() as u64,
        offsets: offsets.as_ptr() as u64,
        count: offsets.len() as u32,
        is_return: is_return.into(),
        pid: pid.into(),
        ..CreateLink::default()
    };
    // SAFETY: the path and the offsets outlive the call.
    unsafe { bpf(bpf_cmd::BPF_LINK_CREATE, &create) }
}

/// # Safety
///
/// The command must give a descriptor, and each address in `attributes` must be valid for what it reads there.
unsafe fn bpf<T>(command: bpf_cmd, attributes: &T) -> io::Result<OwnedFd> {
    // SAFETY: the size is that of the attributes, and the caller answers for the rest.
    let number = Errno::result(unsafe { libc::syscall(libc::SYS_bpf, command as u32, attributes, size_of::<T>()) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(number as i32) })
}

fn descriptor(map: &Map) -> Option<BorrowedFd<'_>> {
    match map {
        Map::Array(map)
        | Map::CgroupArray(map)
        | Map::HashMap(map)
        | Map::LruHashMap(map)
        | Map::PerCpuArray(map)
        | Map::PerfEventArray(map)
        | Map::RingBuf(map) => Some(map.fd().as_fd()),
        _ => None,
    }
}
