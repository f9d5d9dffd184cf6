//! Makes requests to Toxiproxy's HTTP API.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::{Method, Request};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Api {
    pub(super) address: SocketAddr,
    turn: Arc<Mutex<()>>,
}

impl Api {
    pub(super) fn at(address: SocketAddr) -> Self {
        Self { address, turn: Arc::default() }
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(path, &self.send(Method::GET, path, String::new()).await?)
    }

    pub(super) async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        self.parse(path, &self.send(Method::POST, path, body.to_string()).await?)
    }

    /// Requests go one at a time, and each is finished even if its caller is cancelled. So no
    /// proxy can appear after the cleanup has listed them.
    pub(super) async fn send(&self, method: Method, path: &str, body: String) -> Result<String> {
        let url = format!("http://{}{path}", self.address);
        let request = Request::builder().method(&method).uri(url).body(body)?;
        let turn = Arc::clone(&self.turn).lock_owned().await;
        let reply = tokio::spawn(async move {
            let _turn = turn;
            timeout(TIMEOUT, exchange(request)).await.context("it stopped answering")?
        });
        reply
            .await?
            .with_context(|| format!("Toxiproxy at {} failed {method} {path}", self.address))
    }

    fn parse<T: DeserializeOwned>(&self, path: &str, reply: &str) -> Result<T> {
        serde_json::from_str(reply)
            .with_context(|| format!("{} does not answer {path} as Toxiproxy does", self.address))
    }
}

/// Each request has a connection of its own, since Toxiproxy closes idle ones.
async fn exchange(request: Request<String>) -> Result<String> {
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http();
    let (head, body) = client.request(request).await?.into_parts();
    let text = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
    ensure!(head.status.is_success(), "{}: {:.200}", head.status, text.trim());
    Ok(text)
}
