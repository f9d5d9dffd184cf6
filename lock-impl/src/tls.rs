//! TLS by rustls, for `rediss://` URLs.

use redis::{ClientTlsConfig, ConnectionAddr, ConnectionInfo, TlsCertificates};
use rustls::crypto::{CryptoProvider, aws_lc_rs};

use crate::builder::ClientBuilder;
use crate::error::{Error, Result};

#[derive(Clone, Default)]
pub(crate) struct Tls {
    roots: Option<Vec<u8>>,
    identity: Option<ClientTlsConfig>,
}

impl ClientBuilder {
    /// Trusts these authorities, in PEM, in place of the system's. Needs the `tls` feature.
    pub fn tls_root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.roots = Some(pem.into());
        self
    }

    /// Presents this certificate chain and private key, both in PEM. Needs the `tls` feature.
    pub fn tls_client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.tls.identity =
            Some(ClientTlsConfig { client_cert: chain.into(), client_key: key.into() });
        self
    }
}

impl Tls {
    pub(crate) fn apply(&self, info: ConnectionInfo) -> Result<ConnectionInfo> {
        let customised = self.roots.is_some() || self.identity.is_some();
        let address = info.addr().clone();
        if !matches!(address, ConnectionAddr::TcpTls { .. }) {
            return match customised {
                true => Err(Error::invalid(format!(
                    "certificates are set, but {address} has no TLS; write rediss://"
                ))),
                false => Ok(info),
            };
        }
        // The `redis` crate uses the process's provider, and panics if rustls cannot pick one.
        if CryptoProvider::get_default().is_none() {
            _ = aws_lc_rs::default_provider().install_default();
        }
        if !customised {
            return Ok(info);
        }
        let certificates =
            TlsCertificates { client_tls: self.identity.clone(), root_cert: self.roots.clone() };
        match redis::Client::build_with_tls(info, certificates) {
            Ok(client) => Ok(client.get_connection_info().clone()),
            Err(error) => {
                Err(Error::invalid(format!("a certificate or key is not usable PEM: {error}")))
            }
        }
    }
}
