//! Processes as macOS shows them through libproc. It has no PID namespaces.
#![allow(unsafe_code, reason = "libc has no safe form of these calls")]

use std::{ffi::CStr, io, mem, path::PathBuf, ptr};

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
    arguments_and_environment(pid).map(|(arguments, _)| arguments)
}

/// The variables with which a process started, each as `NAME=value` and a nul.
pub fn environment(pid: i32) -> Option<Vec<u8>> {
    arguments_and_environment(pid).map(|(_, environment)| environment)
}

fn arguments_and_environment(pid: i32) -> Option<(Vec<u8>, Vec<u8>)> {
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
    let mut words = rest
        .split_inclusive(|byte| *byte == 0)
        .skip(1)
        .skip_while(|word| *word == [0]);
    let arguments = words.by_ref().take(u32::from_ne_bytes(*count) as usize);
    let arguments = arguments.flatten().copied().collect();
    Some((arguments, words.flatten().copied().collect()))
}

pub fn working_folder(pid: i32) -> Option<PathBuf> {
    let size = size_of::<libc::proc_vnodepathinfo>() as i32;
    // SAFETY: The struct holds only integers, for which zero is valid, and `size` is its size.
    let (written, info) = unsafe {
        let mut info: libc::proc_vnodepathinfo = mem::zeroed();
        let buffer = (&raw mut info).cast();
        let written = libc::proc_pidinfo(pid, libc::PROC_PIDVNODEPATHINFO, 0, buffer, size);
        (written, info)
    };
    (written == size).then(|| path_of(&info.pvi_cdir))
}

/// The path is empty for a pipe or a socket.
pub fn open_file(pid: i32, descriptor: i32) -> Option<PathBuf> {
    /// `vnode_fdinfowithpath` of `sys/proc_info.h`, which the libc crate lacks, as it does the constant.
    #[repr(C)]
    struct OpenFile {
        flags_and_offset: [u64; 3],
        file: libc::vnode_info_path,
    }
    const PROC_PIDFDVNODEPATHINFO: i32 = 2;
    let size = size_of::<OpenFile>() as i32;
    // SAFETY: The struct holds only integers, for which zero is valid, and `size` is its size.
    let (written, info) = unsafe {
        let mut info: OpenFile = mem::zeroed();
        let buffer = (&raw mut info).cast();
        let written = libc::proc_pidfdinfo(pid, descriptor, PROC_PIDFDVNODEPATHINFO, buffer, size);
        (written, info)
    };
    if written == size {
        return Some(path_of(&info.file));
    }
    (io::Error::last_os_error().raw_os_error() == Some(libc::EBADF)).then(PathBuf::new)
}

pub fn pids() -> Vec<i32> {
    // A pid has at most five digits.
    let mut pids = vec![0i32; 100_000];
    // SAFETY: The second argument is the size of the buffer in bytes.
    let count =
        unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&*pids) as i32) };
    pids.truncate(count.try_into().unwrap_or_default());
    pids
}

fn path_of(file: &libc::vnode_info_path) -> PathBuf {
    let bytes = file.vip_path.as_flattened().iter();
    let bytes: Vec<_> = bytes.map(|byte| byte.cast_unsigned()).collect();
    text(&bytes).into()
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
