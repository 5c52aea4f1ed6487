//! Where a repository was cloned from, in one spelling for all the URLs that lead there.

use std::{env, path::Path};

use percent_encoding::percent_decode_str;

use super::path_key;
use crate::platform::{
    git_config,
    paths::{locate, real_path},
    repository::Checkout,
};

/// Names the remote `origin`, or without one the first. The name holds no user, password or token.
pub fn identify(checkout: &Checkout) -> Option<String> {
    let settings = git_config::read(&checkout.common_folder.as_ref()?.join("config"));
    let urls = || {
        settings.iter().filter(|(name, url)| {
            name.starts_with("remote.") && name.ends_with(".url") && !url.is_empty()
        })
    };
    let (_, url) = urls()
        .find(|(name, _)| name == "remote.origin.url")
        .or_else(|| urls().next())?;
    Some(normalise(
        &expand_alias(url, &settings),
        checkout.repository(),
    ))
}

/// Applies the longest matching `url.<base>.insteadOf` of the user's or the repository's settings.
fn expand_alias(url: &str, settings: &[(String, String)]) -> String {
    let xdg = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
    let files = [
        xdg.map_or(locate("~/.config", None), Into::into)
            .join("git/config"),
        locate("~/.gitconfig", None),
    ];
    let users: Vec<_> = files
        .iter()
        .flat_map(|file| git_config::read(file))
        .collect();
    let expansions = users.iter().chain(settings).filter_map(|(name, alias)| {
        Some((
            name.strip_prefix("url.")?.strip_suffix(".insteadof")?,
            url.strip_prefix(alias)?,
        ))
    });
    expansions
        .min_by_key(|(_, rest)| rest.len())
        .map_or(url.into(), |(base, rest)| format!("{base}{rest}"))
}

fn normalise(url: &str, repository: &Path) -> String {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    let (authority, path) = match (url.split_once("://"), url.split_once(':')) {
        (Some((scheme, path)), _) if scheme.eq_ignore_ascii_case("file") => {
            return local(&decoded(path), repository);
        }
        (Some((_, rest)), _) => rest.split_once('/').unwrap_or((rest, "")),
        // This is ssh's `user@host:path`. A single letter before the colon is a Windows drive.
        (None, Some((host, path))) if host.len() > 1 && !host.contains('/') => (host, path),
        _ => return local(url, repository),
    };
    // One server has different ports for ssh and https, and often a second host name for either.
    let host = authority
        .rsplit('@')
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let host = host
        .rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .map_or(&*host, |(host, _)| host);
    let host = host
        .strip_prefix("ssh.")
        .or(host.strip_prefix("www."))
        .unwrap_or(host);
    let path = decoded(path.split(['?', '#']).next().unwrap_or_default()).to_lowercase();
    let path = path.trim_matches('/');
    format!(
        "{host}/{}",
        path.strip_suffix(".git")
            .unwrap_or(path)
            .trim_end_matches('/')
    )
}

/// A remote on this machine is named as the repository there is, so that a clone can be matched with it.
fn local(path: &str, repository: &Path) -> String {
    let given = locate(path, Some(repository));
    let folder = real_path(&if given.exists() {
        given
    } else {
        locate(&format!("{path}.git"), Some(repository))
    });
    let checkout = Checkout::at(&folder).unwrap_or_else(|| Checkout {
        top: folder.clone(),
        own_folder: None,
        common_folder: Some(folder),
        is_linked: false,
    });
    path_key(checkout.repository())
}
