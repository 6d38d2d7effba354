//! Gives `sslmode`, `sslrootcert`, `sslcert` and `sslkey` the meanings that libpq gives them.
//!
//! Where the two differ, this is the stricter: a failed handshake is never retried in the clear, a
//! named file must exist, a certificate that is checked must be X.509 version 3, and a host name must
//! be among the certificate's subject alternative names.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use jobledger_webhooks::dispatcher::trusted_roots;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode},
};

const VERSION_1_ADVICE: &str = "the certificate is X.509 version 1, which cannot be checked. Sign it \
    again as version 3: add -extfile <(echo subjectAltName=DNS:its.host.name) to `openssl x509 -req`";

/// The TLS options of a URL, as written.
#[derive(Default)]
pub(super) struct TlsOptions {
    mode: Option<String>,
    root_cert: Option<String>,
    cert: Option<String>,
    key: Option<String>,
}

impl TlsOptions {
    /// Where the URL option `name` goes, if it is one of these.
    pub(super) fn slot(&mut self, name: &str) -> Option<&mut Option<String>> {
        match name {
            "sslmode" => Some(&mut self.mode),
            "sslrootcert" => Some(&mut self.root_cert),
            "sslcert" => Some(&mut self.cert),
            "sslkey" => Some(&mut self.key),
            _ => None,
        }
    }

    pub(super) fn build(&self) -> Result<(SslMode, MakeRustlsConnect)> {
        let system_roots = self.root_cert.as_deref() == Some("system");
        let mode =
            self.mode.as_deref().unwrap_or(if system_roots { "verify-full" } else { "prefer" });
        let ssl_mode = match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        // Anyone can get a public authority's signature for a name of their own.
        ensure!(
            !system_roots || mode == "verify-full",
            "sslrootcert=system needs sslmode=verify-full"
        );
        let roots = if ssl_mode == SslMode::Disable { None } else { self.roots()? };
        ensure!(
            roots.is_some() || !mode.starts_with("verify-"),
            "sslmode={mode} needs sslrootcert: the authority's PEM file, or `system`"
        );

        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
        let provider = crypto::ring::default_provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                roots,
                checks_name: mode == "verify-full",
                algorithms,
            }));
        let mut config = match (&self.cert, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(cert), Some(key)) => {
                let chain = read_certificates(cert.into()).context("cannot read sslcert")?;
                chain.first().map_or(Ok(()), refuse_version_1).context("sslcert")?;
                let key = PrivateKeyDer::from_pem_file(key)
                    .with_context(|| format!("cannot read sslkey: {key}"))?;
                builder.with_client_auth_cert(chain, key)?
            }
            _ => bail!("sslcert and sslkey go together"),
        };
        // Servers insist on this under sslnegotiation=direct.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok((ssl_mode, MakeRustlsConnect::new(config)))
    }

    fn roots(&self) -> Result<Option<Roots>> {
        let default_file = || {
            Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|file| file.exists())
        };
        let certificates = if self.root_cert.as_deref() == Some("system") {
            trusted_roots()?
        } else if let Some(file) = self.root_cert.as_ref().map(PathBuf::from).or_else(default_file)
        {
            read_certificates(file).context("cannot read sslrootcert")?
        } else {
            return Ok(None);
        };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        ensure!(!store.is_empty(), "sslrootcert holds no certificate");
        Ok(Some(Roots { store, certificates }))
    }
}

fn read_certificates(file: PathBuf) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(&file)
        .and_then(Iterator::collect)
        .with_context(|| file.display().to_string())
}

/// The public key of a certificate such as PostgreSQL's manual makes, which rustls does not parse.
fn key_if_version_1(certificate: &CertificateDer<'_>) -> Option<Vec<u8>> {
    let fields = Certificate::from_der(certificate).ok()?.tbs_certificate;
    fields.subject_public_key_info.to_der().ok().filter(|_| fields.version == Version::V1)
}

fn refuse_version_1(certificate: &CertificateDer<'_>) -> Result<(), rustls::Error> {
    match key_if_version_1(certificate) {
        Some(_) => Err(rustls::Error::General(VERSION_1_ADVICE.into())),
        None => Ok(()),
    }
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

/// Checks the chain whenever there are roots, and the host name only under `verify-full`.
#[derive(Debug)]
struct Verifier {
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        refuse_version_1(certificate)?;
        let parsed = ParsedCertificate::try_from(certificate)?;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots.store,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            // A self-signed server is often its own root. rustls objects to an authority acting as a server.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if roots.certificates.contains(certificate) => {}
            checked => checked?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        refuse_version_1(certificate)?;
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.algorithms;
        match key_if_version_1(certificate) {
            Some(key) => crypto::verify_tls13_signature_with_raw_key(
                message,
                &key.into(),
                signature,
                algorithms,
            ),
            None => crypto::verify_tls13_signature(message, certificate, signature, algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
