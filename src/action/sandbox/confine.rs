//! Has Linux hold a script to its bounds: Landlock for files and ports, a filter for the rest, and resource limits.

use std::ffi::c_int;
use std::io;
use std::sync::LazyLock;

use anyhow::Result;
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::process::{
    Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit,
};
use tokio::process::Command;

use super::Bounds;
use super::syscalls::Filter;
use crate::support::words::{Text, text};

/// An older kernel enforces the part of this that it knows.
const NEWEST: ABI = ABI::V10;

struct Support {
    files: bool,
    truncation_and_ports: bool,
    filter: bool,
}

static SUPPORT: LazyLock<Support> = LazyLock::new(|| {
    let has = |abi| {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let files = strict.handle_access(AccessFs::from_all(abi));
        let all = if abi < ABI::V4 {
            files
        } else {
            files.and_then(|set| set.handle_access(AccessNet::from_all(abi)))
        };
        all.and_then(Ruleset::create).is_ok()
    };
    Support {
        files: has(ABI::V1),
        truncation_and_ports: has(ABI::V4),
        filter: Filter::is_available(),
    }
});

pub fn gaps() -> Vec<Text> {
    let landlock = match (SUPPORT.files, SUPPORT.truncation_and_ports) {
        (false, _) => Some(text!(
            "your files or TCP connections (that needs Landlock, in Linux 6.7 or later)"
        )),
        (true, false) => Some(text!(
            "TCP connections or, before Linux 6.2, emptying files (that needs Linux 6.7)"
        )),
        (true, true) => None,
    };
    let filter = (!SUPPORT.filter).then(|| {
        text!("other sockets, the permissions of your files or outliving its run (that needs seccomp, on x86-64 or 64-bit ARM)")
    });
    landlock.into_iter().chain(filter).collect()
}

pub fn apply(process: &mut Command, bounds: &Bounds) -> Result<()> {
    let mut rules = Some(rules(bounds)?);
    let filter = SUPPORT.filter.then(|| Filter::new(bounds.port.is_some())).flatten();
    let memory = bounds.memory.0;
    let enter = move || {
        // Data rather than address space, of which Node and Java reserve gigabytes that they never use.
        // Files too, because the scratch folder is often in memory.
        for (resource, limit) in
            [(Resource::Data, memory), (Resource::Fsize, memory), (Resource::Core, 0)]
        {
            let limit = Some(limit.min(getrlimit(resource).maximum.unwrap_or(limit)));
            setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        drop_capabilities()?;
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // This also sets `no_new_privs`, which the filter needs and which keeps the capabilities dropped.
        rules
            .take()
            .ok_or(io::ErrorKind::InvalidInput)?
            .restrict_self()
            .map_err(|_| io::Error::last_os_error())?;
        filter.as_ref().map_or(Ok(()), Filter::install)
    };
    // SAFETY: between fork and exec, `enter` only makes system calls. It neither allocates nor takes a lock.
    unsafe { process.pre_exec(enter) };
    Ok(())
}

fn rules(bounds: &Bounds) -> Result<RulesetCreated> {
    let everything = AccessFs::from_all(NEWEST);
    let mut rules = Ruleset::default()
        .handle_access(everything)?
        .handle_access(AccessNet::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(&bounds.readable, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(["/dev/null"], AccessFs::ReadFile | AccessFs::WriteFile))?
        .add_rules(path_beneath_rules(
            [bounds.scratch],
            everything & !(AccessFs::MakeChar | AccessFs::MakeBlock),
        ))?;
    if let Some(port) = bounds.port {
        rules = rules.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    Ok(rules)
}

/// A script of root's could otherwise raise its own limits.
fn drop_capabilities() -> io::Result<()> {
    unsafe extern "C" {
        fn capset(header: *mut [u32; 2], sets: *const [[u32; 3]; 2]) -> c_int;
    }
    const VERSION_3: u32 = 0x2008_0522;
    /// Kept where it is held, for an interpreter in another user's home. Landlock still applies.
    const DAC_OVERRIDE: u32 = 1 << 1;
    // SAFETY: the arrays have the layout of the kernel's header, and of its effective, permitted and inheritable sets.
    let keep = |kept| unsafe { capset(&mut [VERSION_3, 0], &[[kept, kept, 0], [0; 3]]) } == 0;
    let is_dropped = keep(DAC_OVERRIDE) || keep(0);
    // Some service managers forbid the call, which matters only to root.
    if is_dropped || !rustix::process::geteuid().is_root() {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
