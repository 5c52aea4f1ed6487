//! Which file a path means.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// Linux follows no more links than this, so a longer chain is a loop that opening the file will report.
const MAX_LINKS: u32 = 40;

/// `path` with every link followed, even to a file or folder that does not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    follow(path, &mut 0)
}

fn follow(path: &Path, links: &mut u32) -> PathBuf {
    if let Ok(real) = dunce::canonicalize(path) {
        return real;
    }
    let Some(folder) = path.parent().map(|folder| follow(folder, links)) else {
        return path.into();
    };
    // Only a path that ends in `..` has a parent and no name.
    let Some(name) = path.file_name() else {
        return folder.parent().unwrap_or(&folder).into();
    };
    match fs::read_link(folder.join(name)) {
        Ok(target) if *links < MAX_LINKS => {
            *links += 1;
            follow(&folder.join(target), links)
        }
        _ => folder.join(name),
    }
}

/// Each link that `resolve` follows for `path`, by the real path of the link itself.
pub fn links_on_the_way(path: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        for (folder, name) in path
            .ancestors()
            .filter_map(|step| step.parent().zip(step.file_name()))
        {
            let folder = resolve(folder);
            let link = folder.join(name);
            if let Some(target) = fs::read_link(&link).ok().filter(|_| !links.contains(&link)) {
                pending.push(folder.join(target));
                links.push(link);
            }
        }
    }
    links
}
