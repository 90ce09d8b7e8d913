//! TLS from a certificate and its key.

use std::{fs, io, path::Path, sync::Arc};

use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use super::invalid;

/// For listening and for connecting.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn acceptor(chain: &Path, key: &Path) -> io::Result<TlsAcceptor> {
    let certificates: Vec<CertificateDer> = read("certificate", chain)?;
    let secret: PrivateKeyDer = read("private key", key)?.swap_remove(0);
    let config = ServerConfig::builder_with_provider(crypto().into())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(certificates, secret))
        .map_err(|error| {
            let (chain, key) = (chain.display(), key.display());
            invalid(format!("{chain} and {key} are not a certificate and its key: {error}"))
        })?;
    Ok(Arc::new(config).into())
}

/// Every item of one kind in a PEM file, of which there is at least one.
fn read<T: PemObject>(kind: &str, path: &Path) -> io::Result<Vec<T>> {
    let unreadable = |cause: String| {
        invalid(format!("cannot read a {kind} from {}: {cause}; give a PEM file", path.display()))
    };
    let text = fs::read_to_string(path).map_err(|error| unreadable(error.to_string()))?;
    match T::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes()).collect() {
        Ok::<Vec<T>, _>(items) if items.is_empty() => Err(unreadable("it holds none".into())),
        items => items.map_err(|error| unreadable(error.to_string())),
    }
}
