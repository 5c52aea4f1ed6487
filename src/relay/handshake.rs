//! Opening a connection in the order that the server expects, and explaining why that failed.

use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, ServerAddr};

/// A server normally greets in plain text before TLS starts. One with `handshake_first` says nothing until it has.
pub(super) async fn open(
    options: ConnectOptions,
    addresses: &[ServerAddr],
    wants_tls: bool,
) -> Result<Client, String> {
    let mut error = match options.clone().connect(addresses).await {
        Ok(client) => return Ok(client),
        Err(error) => error,
    };
    if wants_tls && is_silence(&error) {
        error = match options.tls_first().connect(addresses).await {
            Ok(client) => return Ok(client),
            Err(error) => error,
        };
    }
    let host = addresses.first().map_or("HOST", ServerAddr::host);
    // The library's advice names functions of its own, which are of no use to the reader.
    let text = error.to_string();
    let cause = text.split("; tls_").next().unwrap_or_default();
    Err(match fix(&error, host, wants_tls) {
        Some(fix) => format!("{cause}. {fix}"),
        None => cause.into(),
    })
}

fn is_silence(error: &ConnectError) -> bool {
    error.kind() == ConnectErrorKind::TimedOut
        || error.to_string().contains("expected INFO, got nothing")
}

/// The libraries give these causes only as text.
fn fix(error: &ConnectError, host: &str, wants_tls: bool) -> Option<String> {
    let says = |words| error.to_string().contains(words);
    let kind = if host.parse::<std::net::IpAddr>().is_ok() {
        "IP"
    } else {
        "DNS"
    };
    let make = format!(
        "`openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=nats -addext subjectAltName={kind}:{host} \
         -addext basicConstraints=critical,CA:FALSE -keyout server.key -out server.pem`, restart the server with those \
         files, and run `agent-mail relay init` again with --tls-ca server.pem"
    );
    if says("CaUsedAsEndEntity") {
        Some(format!(
            "The server's certificate is marked as an authority's. Make another with {make}"
        ))
    } else if says("is not valid for") {
        Some(format!(
            "Use a name from the certificate's subjectAltName in --url; or make another with {make}"
        ))
    } else if says("UnknownIssuer") || says("BadSignature") {
        Some("Run `agent-mail relay init` again with --tls-ca FILE, where FILE is the certificate of the server's \
             authority, or the server's own if that is self-signed".into())
    } else if !wants_tls && is_silence(error) {
        Some("If the server is up and has handshake_first, run `agent-mail relay init` again with a tls:// URL".into())
    } else {
        None
    }
}
