//! Recognising file systems that several kernels share, where WAL's shared memory does not work.

use std::path::Path;

const SHARED: [&str; 20] = [
    "nfs",
    "nfs4",
    "cifs",
    "smb3",
    "smbfs",
    "afpfs",
    "webdav",
    "afs",
    "ceph",
    "glusterfs",
    "lustre",
    "sshfs",
    "9p",
    "drvfs",
    "virtiofs",
    "vboxsf",
    "vmhgfs-fuse",
    "prl_fs",
    "grpcfuse",
    "fakeowner",
];

/// The kind of file system that the real path `path` lies on, or would, if it is a shared one.
pub fn shared_file_system(path: &Path) -> Option<String> {
    kind(path).filter(|kind| SHARED.contains(&kind.trim_start_matches("fuse.")))
}

#[cfg(target_os = "macos")]
fn kind(path: &Path) -> Option<String> {
    let name = path
        .ancestors()
        .find_map(|path| rustix::fs::statfs(path).ok())?
        .f_fstypename;
    Some(
        name.iter()
            .take_while(|&&c| c != 0)
            .map(|&c| c as u8 as char)
            .collect(),
    )
}

#[cfg(windows)]
fn kind(path: &Path) -> Option<String> {
    use std::path::{Component::Prefix, Prefix::*};
    let Some(Prefix(prefix)) = path.components().next() else {
        return None;
    };
    matches!(prefix.kind(), UNC(..) | VerbatimUNC(..)).then(|| "cifs".into())
}

/// `statfs` would call every FUSE file system the same, so this reads the mount table.
#[cfg(not(any(target_os = "macos", windows)))]
fn kind(path: &Path) -> Option<String> {
    use std::io::Read;
    // The file has no size to go by, so without room from the start it is read in many small pieces.
    let mut mounts = Vec::with_capacity(16 << 10);
    std::fs::File::open("/proc/self/mounts")
        .ok()?
        .read_to_end(&mut mounts)
        .ok()?;
    mounted_kind(&String::from_utf8_lossy(&mounts), path)
}

#[cfg(not(any(target_os = "macos", windows)))]
fn mounted_kind(mounts: &str, path: &Path) -> Option<String> {
    let mounts = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?.replace(r"\040", " "), fields.next()?))
    });
    // Of equally long mount points the last wins, as it hides the others.
    let deepest = mounts
        .filter(|(point, _)| path.starts_with(point))
        .max_by_key(|(point, _)| point.len());
    deepest.map(|(_, kind)| kind.into())
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn the_deepest_mount_decides() {
    let mounts = "/dev/a / ext4 rw 0 0\nhost:/h /my\\040home nfs4 rw 0 0\n/dev/b /my\\040home/local ext4 rw 0 0";
    let kind = |path: &str| mounted_kind(mounts, path.as_ref()).unwrap();
    assert_eq!(kind("/my home/mail.db"), "nfs4");
    assert_eq!(kind("/my home/local/mail.db"), "ext4");
    assert_eq!(kind("/my homestead/mail.db"), "ext4");
}
