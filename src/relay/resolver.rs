//! Making the C library ready to look up the server's host name.

/// Linked statically, glibc would load the machine's name-service modules, which were built for another glibc.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "only glibc itself has these calls")]
pub(super) fn prepare() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> libc::c_int;
    }
    // SAFETY: both strings are static and NUL-terminated, and no other thread is resolving a name yet.
    unsafe {
        if libc::getauxval(libc::AT_BASE) == 0 {
            __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn prepare() {}
