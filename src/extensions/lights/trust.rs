//! Verifies a bridge's certificate, which no public authority has signed.

use std::{fs, path::PathBuf, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use sha2::{Digest, Sha256};

use crate::extensions::service::crypto;

/// How a bridge's certificate is verified. Verification cannot be switched off.
#[derive(Clone, Debug)]
pub enum Trust {
    /// The SHA-256 fingerprint of its certificate, in hexadecimal, with or without colons.
    Fingerprint(String),
    /// Its certificate is signed by an authority, and names the bridge.
    Authority {
        /// The authority's certificates, as PEM.
        file: PathBuf,
        /// A real bridge's certificate names its id, not its address.
        bridge_id: Option<String>,
    },
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    id_flag: Option<&'static str>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    /// Puts a fingerprint, perhaps a whole line of `openssl x509 -fingerprint`, in its plain form.
    pub(super) fn checked(self) -> Result<Self, &'static str> {
        let Self::Fingerprint(text) = self else { return Ok(self) };
        let hex = text.rsplit('=').next().unwrap_or_default().trim().replace(':', "");
        if hex.len() != 64 || !hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err("the Hue bridge's fingerprint must be SHA-256: 64 hexadecimal digits");
        }
        Ok(Self::Fingerprint(hex.to_ascii_lowercase()))
    }

    /// The TLS settings. It blocks to read the authority's file.
    pub(super) fn config(self, id_flag: Option<&'static str>) -> Result<ClientConfig, String> {
        let mut roots = RootCertStore::empty();
        if let Self::Authority { file, .. } = &self {
            let name = file.display();
            let pem = fs::read(file).map_err(|error| format!("{name} cannot be read: {error}"))?;
            let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
            if roots.is_empty() {
                return Err(format!("{name} holds no PEM certificate"));
            }
        }
        let provider = crypto();
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(Verifier { trust: self, id_flag, roots, algorithms });
        let config = ClientConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().map_err(|it| it.to_string())?;
        Ok(config.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        host: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let refuse = |why: &str| Err(rustls::Error::General(format!("its certificate {why}")));
        let bridge_id = match &self.trust {
            Trust::Authority { bridge_id, .. } => bridge_id,
            Trust::Fingerprint(pinned) => match format!("{:x}", Sha256::digest(certificate)) {
                found if found == *pinned => return Ok(ServerCertVerified::assertion()),
                found => {
                    return refuse(&format!("has the fingerprint {found}, not the pinned one"));
                }
            },
        };
        let (parsed, algorithms) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, algorithms)?;
        match bridge_id {
            Some(id) if !has_common_name(certificate, id.trim()) => {
                refuse(&format!("is not that of the bridge {id}"))
            }
            None if verify_server_name(&parsed, host).is_err() => {
                let flag = self.id_flag.map(|flag| format!(" ({flag})")).unwrap_or_default();
                refuse(&format!("does not name this address; give the bridge's id{flag}"))
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn has_common_name(certificate: &CertificateDer, name: &str) -> bool {
    /// The DER of the attribute's identifier, 2.5.4.3. A string's tag, length and text follow it.
    const COMMON_NAME: &[u8] = &[6, 3, 85, 4, 3];
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return false };
    certificate.subject().windows(COMMON_NAME.len() + 2 + name.len()).any(|attribute| {
        matches!(attribute.strip_prefix(COMMON_NAME), Some([_tag, length, text @ ..])
            if usize::from(*length) == name.len() && text.eq_ignore_ascii_case(name.as_bytes()))
    })
}
