//! The system's own count of the time that it has been awake and asleep.
#![allow(unsafe_code, reason = "std has neither of these clocks")]

use crate::mail::clock::Uptime;

#[cfg(unix)]
pub fn uptime() -> Uptime {
    #[cfg(target_os = "macos")]
    const CLOCKS: [libc::clockid_t; 2] = [libc::CLOCK_UPTIME_RAW, libc::CLOCK_MONOTONIC_RAW];
    #[cfg(not(target_os = "macos"))]
    const CLOCKS: [libc::clockid_t; 2] = [libc::CLOCK_MONOTONIC, libc::CLOCK_BOOTTIME];
    let [awake, total] = CLOCKS.map(|clock| {
        // SAFETY: zero is a valid `timespec`, and the pointer outlives the call. A failure leaves it zero.
        let time = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            libc::clock_gettime(clock, &mut time);
            time
        };
        std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32).as_millis() as i64
    });
    Uptime {
        awake,
        asleep: total - awake,
    }
}

#[cfg(windows)]
pub fn uptime() -> Uptime {
    use windows_sys::Win32::System::{
        SystemInformation::GetTickCount64, WindowsProgramming::QueryUnbiasedInterruptTime,
    };
    let mut hundreds_of_nanoseconds = 0;
    // SAFETY: The pointer outlives the call.
    let total = unsafe {
        QueryUnbiasedInterruptTime(&mut hundreds_of_nanoseconds);
        GetTickCount64().cast_signed()
    };
    let awake = (hundreds_of_nanoseconds / 10_000).cast_signed();
    Uptime {
        awake,
        asleep: total - awake,
    }
}
