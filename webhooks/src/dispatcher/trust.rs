//! Which certificates are trusted, and what to tell someone whose server's is not.

use std::{env, error::Error, io, iter, path::Path};

use rustls::pki_types::CertificateDer;
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

const CERTIFICATE_ADVICE: &str = "The certificate must name the host in its subjectAltName, must \
    not be an authority's (CA:TRUE, as `openssl req -x509` makes by default), and must be in \
    SSL_CERT_FILE or have its issuer there. To make one: openssl req -x509 -newkey rsa:2048 -nodes \
    -keyout key.pem -out cert.pem -subj /CN=localhost -addext subjectAltName=DNS:localhost \
    -addext basicConstraints=CA:FALSE";

/// The system's root certificates, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
///
/// A variable that leads to none is an error here, since every peer would get the blame later.
pub fn trusted_roots() -> io::Result<Vec<CertificateDer<'static>>> {
    let all = load_native_certs();
    let named = |name| env::var_os(name).map(|path| (name, path));
    let Some((name, path)) = named("SSL_CERT_FILE").or_else(|| named("SSL_CERT_DIR")) else {
        return Ok(all.certs);
    };
    let path = Path::new(&path);
    let of_file = (name == "SSL_CERT_FILE").then(|| load_certs_from_paths(Some(path), None));
    let found = of_file.as_ref().unwrap_or(&all);
    if found.certs.is_empty() {
        let cause = found.errors.first().map_or("it holds none".into(), ToString::to_string);
        let reason = format!("{name} is {path:?}, which gives no PEM certificate: {cause}");
        return Err(io::Error::other(reason));
    }
    Ok(all.certs)
}

/// The cause and its fix, if `error` came from a TLS handshake.
pub fn explain_tls(error: &(dyn Error + 'static)) -> Option<String> {
    Some(match causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>())? {
        cause @ rustls::Error::InvalidCertificate(_) => format!("{cause}. {CERTIFICATE_ADVICE}"),
        cause @ rustls::Error::InvalidMessage(_) => {
            format!("{cause}. If the server speaks plain HTTP, write http://")
        }
        cause => cause.to_string(),
    })
}

/// `error` and all that led to it. `io::Error::source` would skip the error that it wraps.
pub(super) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&cause| match cause.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => cause.source(),
    })
}
