//! TLS for both kinds of connection, checking as much of the server's certificate as `sslmode` asks.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use model::error::{Error, ErrorCode};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::endpoint::{Endpoint, SslMode, read_file};

const DISAGREED: &str = "cannot agree on TLS with MySQL";

/// Decides whether a connection is encrypted, once the server's greeting has said whether it offers TLS. A Unix
/// socket never needs it.
pub fn is_used(endpoint: &Endpoint, is_offered: bool) -> Result<bool, Error> {
    match endpoint.ssl_mode {
        _ if endpoint.socket.is_some() => Ok(false),
        SslMode::Disabled => Ok(false),
        SslMode::Preferred => Ok(is_offered),
        _ if is_offered => Ok(true),
        _ => Err(failure("MySQL does not offer TLS.")),
    }
}

/// Decides whether a login that failed with `error` is tried again without TLS. An old server offers only versions and
/// ciphers that rustls has dropped.
pub fn may_retry_without(endpoint: &Endpoint, error: &Error) -> bool {
    endpoint.ssl_mode == SslMode::Preferred && error.message == DISAGREED
}

pub fn failure(detail: impl Display) -> Error {
    let hint = "Check sslmode, sslrootcert, sslcert and sslkey. MySQL must offer TLS 1.2 or later, and for \
                verify_identity its certificate must have the host among its alternative names.";
    Error::new(ErrorCode::Login, DISAGREED, detail.to_string(), hint)
}

/// Returns the settings for a session with the server, and the name under which the server is asked for.
pub fn settings(endpoint: &Endpoint) -> Result<(Arc<ClientConfig>, ServerName<'static>), Error> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it needs no C++ toolchain to build")]
    let provider = Arc::new(ring::default_provider());
    let checks_authority = matches!(endpoint.ssl_mode, SslMode::VerifyCa | SslMode::VerifyIdentity);
    // Anybody can get a certificate from a public authority, so it proves nothing without its name.
    let checks_name =
        checks_authority && (endpoint.ssl_mode == SslMode::VerifyIdentity || endpoint.ssl_root_cert.is_none());
    let roots = if checks_authority { Some(roots(endpoint)?) } else { None };
    let verifier = CertificateVerifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(failure)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let config = match &endpoint.ssl_cert {
        Some(certificate) => {
            // Only the command line takes a certificate whose file holds the key too.
            let path = endpoint.ssl_key.as_ref().unwrap_or(certificate);
            let key = PrivateKeyDer::from_pem_slice(&read_file("sslkey", path)?);
            let key = key.map_err(|_| unreadable(path, "private key"))?;
            builder.with_client_auth_cert(certificates("sslcert", certificate)?, key).map_err(failure)?
        }
        None => builder.with_no_client_auth(),
    };
    let name = match ServerName::try_from(endpoint.host.clone()) {
        Err(_) if !checks_name => ServerName::try_from("localhost"),
        name => name,
    };
    Ok((Arc::new(config), name.map_err(failure)?))
}

fn roots(endpoint: &Endpoint) -> Result<RootCertStore, Error> {
    let Some(path) = &endpoint.ssl_root_cert else {
        return Ok(webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect());
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates("sslrootcert", path)?);
    Ok(roots)
}

fn certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all = CertificateDer::pem_slice_iter(&read_file(option, path)?).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| unreadable(path, "certificate"))
}

/// The parser's own message is left out, because it would quote the file.
fn unreadable(path: &Path, what: &str) -> Error {
    let detail = format!("No {what} in PEM form can be read from {}.", path.display());
    Error::new(
        ErrorCode::BadArgument,
        "cannot use a TLS certificate or key",
        detail,
        "Give files in PEM format in sslrootcert, sslcert and sslkey. The key must not be encrypted.",
    )
}

#[derive(Debug)]
struct CertificateVerifier {
    /// `None` takes any certificate, even one too old in form to be parsed, such as MySQL 5.7 makes for itself.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.roots {
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.roots {
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
