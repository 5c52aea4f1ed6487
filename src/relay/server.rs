//! Reaching the NATS server: its address, TLS and credentials.

use std::{net::IpAddr, path::PathBuf, sync::Once, time::Duration};

use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;

use super::{RelayError, fleet::heartbeat, handshake};
use crate::{
    mail::error::{Error, Result},
    process::{output, text::decode},
};

/// The client gives up after three ping intervals with no whole message, so they must outlast the largest envelope
/// on a slow link. A dead link is noticed much sooner, by `pace::with_idle_timeout`.
const PING_INTERVAL: Duration = Duration::from_secs(120);
pub(super) const LOST: &str = "the connection was lost";

static NO_HEARTBEATS: Once = Once::new();

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Server {
    /// The server's address, or a cluster's addresses separated by commas. It may hold a password or a token.
    pub url: String,
    pub creds: Option<PathBuf>,
    pub tls_ca: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

fn has_secret(address: &ServerAddr) -> bool {
    address.has_user_pass() || address.password().is_some()
}

fn is_loopback(address: &ServerAddr) -> bool {
    let host = address.host();
    host.eq_ignore_ascii_case("localhost")
        || host
            .parse()
            .is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

impl Server {
    fn addresses(&self) -> Result<Vec<ServerAddr>> {
        // A bare `,`, `?` or `#` in a secret would make its start the host, and what follows no secret.
        let parse = |at: usize, given: &str| {
            let address: ServerAddr = given.trim().parse().ok()?;
            let url = address.clone().into_inner();
            let is_rest_of_secret = at > 0 && given.contains('@') && !given.contains("://");
            let has_tail =
                url.path().len() > 1 || url.query().is_some() || url.fragment().is_some();
            (["nats", "tls"].contains(&url.scheme())
                && url.has_host()
                && !has_tail
                && !is_rest_of_secret)
                .then_some(address)
        };
        // The error shows only the scheme and what follows the last @, so that it cannot reveal a password.
        let invalid = || {
            let (hidden, host) = self.url.rsplit_once('@').unwrap_or(("", &self.url));
            let scheme = hidden
                .split_once("://")
                .filter(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphabetic()));
            let shown = scheme.map_or(host.into(), |(scheme, _)| format!("{scheme}://{host}"));
            RelayError::InvalidUrl { shown }.into()
        };
        self.url
            .split(',')
            .enumerate()
            .map(|(at, url)| parse(at, url).ok_or_else(invalid))
            .collect()
    }

    /// The address without its password or token.
    pub fn shown(&self) -> String {
        let show = |address: ServerAddr| {
            let mut url = address.into_inner();
            let _ = url.set_username("").and(url.set_password(None));
            url.to_string()
        };
        self.addresses()
            .unwrap_or_default()
            .into_iter()
            .map(show)
            .collect::<Vec<_>>()
            .join(",")
    }

    /// Changes the address. If `url` has no password or token, and names a host and port that the former address
    /// did, the former's is kept: answers show the address without it, so it is easily left out. So is its TLS, if
    /// `url` has no scheme.
    pub fn set_url(&mut self, url: &str) -> Result<()> {
        let former = self.addresses().unwrap_or_default();
        self.url = url.into();
        let mut given = self.addresses()?;
        let is_known = |new: &ServerAddr| {
            former
                .iter()
                .any(|old| (old.host(), old.port()) == (new.host(), new.port()))
        };
        if !url.contains("://")
            && given.iter().any(is_known)
            && former.iter().any(ServerAddr::tls_required)
        {
            self.url = url
                .split(',')
                .map(|address| format!("tls://{}", address.trim()))
                .collect::<Vec<_>>()
                .join(",");
            given = self.addresses()?;
        }
        if let Some(secret) = former.iter().find(|address| address.has_user_pass())
            && given.iter().any(is_known)
            && !given.iter().any(has_secret)
        {
            let with_secret = |address: ServerAddr| {
                let mut url = address.into_inner();
                let _ = url
                    .set_username(secret.username().unwrap_or_default())
                    .and(url.set_password(secret.password()));
                url.to_string()
            };
            self.url = given
                .into_iter()
                .map(with_secret)
                .collect::<Vec<_>>()
                .join(",");
        }
        Ok(())
    }

    /// If anything asks for TLS, every address is reached with it.
    fn wants_tls(&self, addresses: &[ServerAddr]) -> bool {
        self.tls_ca.is_some()
            || self.tls_cert.is_some()
            || addresses.iter().any(ServerAddr::tls_required)
    }

    /// Refuses to send a password, a token or credentials beyond loopback without TLS. That the server may offer TLS
    /// is not enough, since whoever is on the way can remove the offer.
    pub fn check_secrecy(&self) -> Result<()> {
        let addresses = self.addresses().unwrap_or_default();
        // The secret of one address is used for all of them.
        let sends_secret = self.creds.is_some() || addresses.iter().any(has_secret);
        if sends_secret && !self.wants_tls(&addresses) && !addresses.iter().all(is_loopback) {
            return Err(RelayError::SecretInClear {
                secure: self.shown().replace("nats://", "tls://"),
            }
            .into());
        }
        Ok(())
    }

    /// Refuses an address or a file with which no connection could succeed. It does not use the network.
    pub fn check(&self) -> Result<()> {
        self.options().map(drop)
    }

    fn options(&self) -> Result<ConnectOptions> {
        let read = |flag, file: &PathBuf| {
            let bytes = std::fs::read(file).map_err(|cause| RelayError::FlagFileUnreadable {
                flag,
                file: file.clone(),
                cause,
            })?;
            decode(&bytes).map_err(|cause| RelayError::FlagFileNotText {
                flag,
                file: file.clone(),
                cause,
            })
        };
        let addresses = self.addresses()?;
        self.check_secrecy()?;
        // A server may advertise others, which the user has not chosen and which would be sent the password too.
        let mut options = ConnectOptions::new()
            .ignore_discovered_servers()
            .require_tls(self.wants_tls(&addresses));
        if let Some(address) = addresses.iter().find(|address| address.has_user_pass()) {
            let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let user = plain(address.username().unwrap_or_default());
            options = match address.password() {
                Some(password) => options.user_and_password(user, plain(password)),
                None => options.token(user),
            };
        }
        if let Some(file) = &self.creds {
            options = options
                .credentials(&read("creds", file)?)
                .map_err(|cause| RelayError::InvalidCredentials {
                    file: file.clone(),
                    cause,
                })?;
        }
        for (flag, file) in [
            ("tls-ca", &self.tls_ca),
            ("tls-cert", &self.tls_cert),
            ("tls-key", &self.tls_key),
        ] {
            let Some(file) = file else { continue };
            read(flag, file)?;
            // The TLS library opens the file itself and does not decode it, so the raw bytes must be PEM.
            if !std::fs::read(file).is_ok_and(|bytes| {
                bytes
                    .split(|byte| *byte == b'\n')
                    .any(|line| line.starts_with(b"-----BEGIN"))
            }) {
                return Err(RelayError::NotPem {
                    flag,
                    file: file.clone(),
                }
                .into());
            }
        }
        if let Some(ca) = &self.tls_ca {
            options = options.add_root_certificates(ca.clone());
        }
        match (&self.tls_cert, &self.tls_key) {
            (Some(cert), Some(key)) => {
                Ok(options.add_client_certificate(cert.clone(), key.clone()))
            }
            (None, None) => Ok(options),
            _ => Err(Error::Missing(
                "A client certificate needs both --tls-cert and --tls-key.".into(),
            )),
        }
    }

    /// When the connection breaks or the server refuses something, the reason is sent to `on_disconnect`.
    pub(super) async fn connect(
        &self,
        machine: &str,
        on_disconnect: UnboundedSender<String>,
    ) -> Result<Client, String> {
        let on_event = move |event| {
            let _ = match event {
                Event::Disconnected => on_disconnect.send(LOST.into()),
                // A user that was set up for mail alone may not use these subjects, and mail does not need them.
                Event::ServerError(error) if error.to_string().contains(heartbeat::SUBJECT) => {
                    NO_HEARTBEATS.call_once(|| {
                        output::warning(&format!(
                            "The server refuses heartbeats, so no agent's state crosses. Let this NATS user publish \
                             and subscribe to {}.*",
                            heartbeat::SUBJECT
                        ));
                    });
                    Ok(())
                }
                Event::ServerError(error) => on_disconnect.send(error.to_string()),
                _ => Ok(()),
            };
            std::future::ready(())
        };
        let options = self
            .options()
            .map_err(|error| error.to_string())?
            .event_callback(on_event);
        let addresses = self.addresses().unwrap_or_default();
        let wants_tls = self.wants_tls(&addresses);
        // The relay makes a new client for each connection, so an old one must not go on trying.
        let options = options
            .max_reconnects(addresses.len())
            .ping_interval(PING_INTERVAL);
        handshake::open(
            options.name(format!("agent-mail {machine}")),
            &addresses,
            wants_tls,
        )
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::Server;

    fn is_allowed(url: &str) -> bool {
        Server {
            url: url.into(),
            ..Server::default()
        }
        .check()
        .is_ok()
    }

    #[test]
    fn a_secret_needs_no_tls_on_loopback() {
        for url in ["nats://t@127.0.0.2", "u:p@LocalHost", "nats://u:p@[::1]:1"] {
            assert!(is_allowed(url), "{url}");
        }
    }

    #[test]
    fn an_address_without_a_secret_needs_no_tls() {
        assert!(is_allowed("nats://x.invalid"));
    }

    #[test]
    fn a_secret_may_go_anywhere_with_tls() {
        assert!(is_allowed("tls://u:p@x.invalid"));
    }

    #[test]
    fn a_secret_is_refused_without_tls_if_any_address_is_not_loopback() {
        for url in [
            "nats://u:p@x.invalid",
            "NATS://t@x.invalid",
            "u:p@x.invalid",
            "nats://:p@x.invalid",
            "nats://u:p@127.0.0.1,nats://x.invalid",
            "nats://x.invalid,nats://u:p@127.0.0.1",
            "nats://u:p@localhost.invalid",
            "nats://u:p@127.0.0.1.invalid",
            "ws://u:p@x.invalid",
        ] {
            assert!(!is_allowed(url), "{url}");
        }
    }
}
