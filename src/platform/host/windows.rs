//! Processes as Windows shows them through a handle.
#![allow(unsafe_code, reason = "windows-sys has no safe form of these calls")]

use std::{
    io,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    path::Path,
    ptr,
};

use windows_sys::{
    Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation},
    Win32::{
        Foundation::{ERROR_INVALID_PARAMETER, FILETIME, WAIT_OBJECT_0},
        System::{
            Threading::{
                GetProcessTimes, OpenProcess, PROCESS_BASIC_INFORMATION, PROCESS_NAME_WIN32,
                PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, QueryFullProcessImageNameW,
                WaitForSingleObject,
            },
            WindowsProgramming::GetComputerNameW,
        },
    },
};

use super::{PidScope, Process};

/// A start time is a date, so it tells one boot from another by itself. The computer's name stands for the
/// namespace, which keeps a container or another machine from judging our pids.
pub fn scope() -> Option<PidScope> {
    let mut name = [0; 64];
    let mut length = name.len() as u32;
    // SAFETY: `length` is the length of the buffer.
    let is_named = unsafe { GetComputerNameW(name.as_mut_ptr(), &mut length) } != 0;
    is_named.then(|| PidScope {
        boot: String::new(),
        namespace: String::from_utf16_lossy(&name[..length as usize]),
        machine: "windows".into(),
        is_outermost: true,
    })
}

pub fn process(pid: i32) -> Option<Process> {
    let handle = open(pid).ok()?;
    let started = start_time(&handle)?;
    // An orphan keeps its parent's pid, which a later process may have been given.
    let is_older = |parent: &i32| {
        open(*parent)
            .ok()
            .and_then(|parent| start_time(&parent))
            .is_some_and(|parent_started| parent_started <= started)
    };
    Some(Process {
        pid,
        name: program_name(&handle).unwrap_or_default(),
        parent: parent_pid(&handle).filter(is_older).unwrap_or(0),
        started: started.to_string(),
        // SAFETY: The handle is open.
        is_zombie: unsafe { WaitForSingleObject(handle.as_raw_handle(), 0) } == WAIT_OBJECT_0,
    })
}

/// Whether no process has `pid`. One that we may not open gives another error.
pub fn is_unused(pid: i32) -> bool {
    open(pid)
        .is_err_and(|error| error.raw_os_error() == Some(ERROR_INVALID_PARAMETER.cast_signed()))
}

pub fn was_given_pid(_: i32, _: i32) -> bool {
    false
}

pub fn arguments(_: i32) -> Option<Vec<u8>> {
    None
}

pub fn environment(_: i32) -> Option<Vec<u8>> {
    None
}

pub fn working_folder(_: i32) -> Option<std::path::PathBuf> {
    None
}

pub fn open_file(_: i32, _: i32) -> Option<std::path::PathBuf> {
    None
}

pub fn pids() -> Vec<i32> {
    Vec::new()
}

fn open(pid: i32) -> io::Result<OwnedHandle> {
    // SAFETY: The call takes no pointer, and a handle that it gives is ours alone.
    unsafe {
        let handle = OpenProcess(
            PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE,
            0,
            pid.cast_unsigned(),
        );
        if handle.is_null() {
            Err(io::Error::last_os_error())
        } else {
            Ok(OwnedHandle::from_raw_handle(handle))
        }
    }
}

fn start_time(process: &OwnedHandle) -> Option<u64> {
    let [mut start, mut exit, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: The handle is open, and each pointer is to a time of its own.
    let status = unsafe {
        GetProcessTimes(
            process.as_raw_handle(),
            &mut start,
            &mut exit,
            &mut kernel,
            &mut user,
        )
    };
    (status != 0).then(|| u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime))
}

fn parent_pid(process: &OwnedHandle) -> Option<i32> {
    let mut info = PROCESS_BASIC_INFORMATION::default();
    let handle = process.as_raw_handle();
    let size = size_of_val(&info) as u32;
    // SAFETY: The handle is open, and `size` is the size of the struct that this class fills.
    let status = unsafe {
        NtQueryInformationProcess(
            handle,
            ProcessBasicInformation,
            (&raw mut info).cast(),
            size,
            ptr::null_mut(),
        )
    };
    info.InheritedFromUniqueProcessId
        .try_into()
        .ok()
        .filter(|_| status == 0)
}

/// The program's file name, in lower case and without `.exe`.
fn program_name(process: &OwnedHandle) -> Option<String> {
    let mut path = [0; 1024];
    let mut length = path.len() as u32;
    // SAFETY: The handle is open, and `length` is the length of the buffer.
    let status = unsafe {
        QueryFullProcessImageNameW(
            process.as_raw_handle(),
            PROCESS_NAME_WIN32,
            path.as_mut_ptr(),
            &mut length,
        )
    };
    let path = String::from_utf16_lossy(path.get(..length as usize).filter(|_| status != 0)?);
    Some(
        Path::new(&path)
            .file_stem()?
            .to_string_lossy()
            .to_lowercase(),
    )
}
