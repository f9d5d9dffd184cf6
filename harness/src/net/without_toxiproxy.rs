//! Stands in for the Toxiproxy client in a build without the `toxiproxy` feature. No value of
//! these types can exist, so only `connect` is ever called.

use std::net::SocketAddr;

use anyhow::{Result, bail};

use super::proxy::Port;
use super::{Endpoint, Rules};
use crate::process::Owner;

#[derive(Clone)]
pub enum Toxiproxy {}

impl Toxiproxy {
    pub async fn connect(_: SocketAddr, _: Owner) -> Result<Self> {
        bail!("this build has no Toxiproxy client; build it with the `toxiproxy` feature")
    }

    pub fn version(&self) -> &str {
        match *self {}
    }

    pub async fn list(&self, _: impl Fn(&Owner) -> bool) -> Result<Vec<String>> {
        match *self {}
    }

    pub async fn remove(&self, _: impl Fn(&Owner) -> bool) -> Result<()> {
        match *self {}
    }
}

pub(super) enum Routes {}

impl Routes {
    pub(super) async fn open(
        toxiproxy: &Toxiproxy,
        _: usize,
        _: impl Iterator<Item = Port>,
    ) -> Result<Self> {
        match *toxiproxy {}
    }

    pub(super) fn listener(&self, _: Endpoint, _: usize) -> Option<SocketAddr> {
        match *self {}
    }

    pub(super) async fn impose(&self, _: &Rules) -> Result<()> {
        match *self {}
    }
}
