//! Containers under runc, whose root is a Debian 11 with Python unless a test gives another.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use sampler_tests::{Need, Outcome, Process, Scratch, read_text, run, tools};
use serde_json::{Value, json};

pub const RUNC: [Need; 2] =
    [Need::Tool("runc"), Need::Other("a Debian 11 root", || debian_11().join("usr/bin/python3.9").exists())];
/// The test's scratch folder, and the working folder.
pub const WORK: &str = "/work";
pub const PYTHON: &str = "/usr/bin/python3.9";

fn debian_11() -> PathBuf {
    tools::folder().join("debian-11")
}

/// It starts as root with no capability, in namespaces of its own. Dropping it ends all its processes.
pub struct Container<'a> {
    scratch: &'a Scratch,
    name: String,
    spec: Value,
}

impl<'a> Container<'a> {
    pub fn new(scratch: &'a Scratch, command: &[&str]) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("sampler-test-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let bundle = scratch.folder(&name);
        run(scratch.command("runc").arg("spec").current_dir(&bundle)).expect_status(0);
        let mut spec: Value = serde_json::from_str(&read_text(bundle.join("config.json"))).unwrap();
        spec["root"]["path"] = json!(debian_11());
        let process = &mut spec["process"];
        (process["args"], process["cwd"], process["terminal"]) = (json!(command), json!(WORK), json!(false));
        Self { scratch, name, spec }.mounting(scratch.path(), WORK).with_capabilities(&[] as &[&str])
    }

    pub fn with_root(mut self, folder: &Path) -> Self {
        self.spec["root"]["path"] = json!(folder);
        self
    }

    pub fn mounting(mut self, source: &Path, destination: &str) -> Self {
        let mount = json!({"source": source, "destination": destination, "type": "bind", "options": ["bind"]});
        self.spec["mounts"].as_array_mut().unwrap().push(mount);
        self
    }

    /// `CAP_SYS_RESOURCE` is left out, since sandboxes often lack it. Only Linux 5.10 needs it, and that guest has it.
    pub fn with_capabilities(mut self, names: &[impl AsRef<str>]) -> Self {
        let names = names.iter().map(AsRef::as_ref).filter(|&name| name != "SYS_RESOURCE");
        let names = Vec::from_iter(names.map(|name| format!("CAP_{name}")));
        self.spec["process"]["capabilities"] = json!({"bounding": names, "effective": names, "permitted": names});
        self
    }

    pub fn run_by(mut self, id: u32) -> Self {
        self.spec["process"]["user"] = json!({"uid": id, "gid": id});
        self
    }

    /// Runtimes name a container's cgroup after its id.
    pub fn with_id(mut self, id: &str) -> Self {
        self.spec["linux"]["cgroupsPath"] = json!(format!("/{}-{id}", self.name));
        self
    }

    /// Joins the namespace of this kind that process `pid` is in.
    pub fn sharing(mut self, kind: &str, pid: &str) -> Self {
        let file = if kind == "network" { "net" } else { kind };
        let namespaces = self.spec["linux"]["namespaces"].as_array_mut().unwrap();
        let namespace = namespaces.iter_mut().find(|namespace| namespace["type"] == kind).unwrap();
        namespace["path"] = json!(format!("/proc/{pid}/ns/{file}"));
        self
    }

    pub fn start(&self) -> Process {
        let bundle = self.scratch.join(&self.name);
        fs::write(bundle.join("config.json"), self.spec.to_string()).unwrap();
        Process::spawn(self.runc().args(["run", "--bundle"]).arg(bundle).arg(&self.name))
    }

    pub fn run(&self) -> Outcome {
        self.start().finish()
    }

    /// That of its first process, as the host sees it.
    pub fn pid(&self) -> String {
        let state = run(self.runc().args(["state", &self.name])).expect_status(0);
        serde_json::from_str::<Value>(&state.stdout).unwrap()["pid"].to_string()
    }

    fn runc(&self) -> Command {
        let mut runc = self.scratch.command("runc");
        runc.arg("--root").arg(self.scratch.join("runc"));
        runc
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        // One that has ended is gone already.
        let _ = self.runc().args(["delete", "--force", &self.name]).output();
    }
}
