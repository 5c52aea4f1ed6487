//! Processes as macOS shows them through libproc. It has no PID namespaces.
#![allow(unsafe_code, reason = "libc has no safe form of these calls")]

use std::{ffi::CStr, mem, ptr};

use super::{PidScope, Process};

pub fn scope() -> Option<PidScope> {
    let mut boot = [0u8; 64];
    let name = c"kern.bootsessionuuid";
    let mut size = boot.len();
    // SAFETY: The name ends in a nul, and `size` is the length of the buffer. A failure leaves it empty.
    unsafe {
        libc::sysctlbyname(
            name.as_ptr(),
            boot.as_mut_ptr().cast(),
            &mut size,
            ptr::null_mut(),
            0,
        )
    };
    // The host name of a Mac changes with its network, so it cannot stand for the machine.
    Some(PidScope {
        boot: text(&boot),
        namespace: String::new(),
        machine: "macos".into(),
        is_outermost: true,
    })
}

pub fn process(pid: i32) -> Option<Process> {
    const WITH_ZOMBIES: u64 = 1;
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: The struct holds only integers, for which zero is valid, and `size` is its size.
    let (written, info) = unsafe {
        let mut info: libc::proc_bsdinfo = mem::zeroed();
        (
            libc::proc_pidinfo(
                pid,
                libc::PROC_PIDTBSDINFO,
                WITH_ZOMBIES,
                (&raw mut info).cast(),
                size,
            ),
            info,
        )
    };
    (pid > 0 && written == size).then(|| Process {
        pid,
        name: text(&info.pbi_comm.map(|byte| byte as u8)),
        parent: info.pbi_ppid.cast_signed(),
        started: format!("{}.{:06}", info.pbi_start_tvsec, info.pbi_start_tvusec),
        is_zombie: info.pbi_status == libc::SZOMB,
    })
}

/// The words of a process's command line, each ended by a nul.
pub fn arguments(pid: i32) -> Option<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    let mut block = vec![0u8; 1 << 20];
    let mut size = block.len();
    // SAFETY: `name` has the three parts that we state, and `size` is the length of the buffer.
    let status = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            block.as_mut_ptr().cast(),
            &mut size,
            ptr::null_mut(),
            0,
        )
    };
    // The block holds the count of words, the program's path, some padding, the words, then the environment.
    let (count, rest) = block
        .get(..size)
        .filter(|_| status == 0)?
        .split_first_chunk()?;
    let words = rest
        .split_inclusive(|byte| *byte == 0)
        .skip(1)
        .skip_while(|word| *word == [0]);
    Some(
        words
            .take(u32::from_ne_bytes(*count) as usize)
            .flatten()
            .copied()
            .collect(),
    )
}

pub fn was_given_pid(_: i32, _: i32) -> bool {
    false
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes)
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}
