//! Servers that run out of memory, and evict any key.

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{
    ActiveFault, Effects, Outage, Package, RandomTargets, Script, Shape, eviction,
};
use crate::setup::Setup;

const POLICY: &str = "allkeys-random";

pub struct EvictAllkeys;

#[async_trait(?Send)]
impl Package for EvictAllkeys {
    fn name(&self) -> &'static str {
        "evict-allkeys"
    }

    fn help(&self) -> &'static str {
        "Have Redis evict any key, token counters too"
    }

    fn effects(&self, setup: &Setup) -> Effects {
        Effects::of_eviction(&eviction::policy(setup, POLICY))
    }

    fn script(&self, _: &Setup) -> Script {
        Script::Hold(Outage::None)
    }

    fn shapes(&self, _: &Setup, _: RandomTargets) -> Vec<Shape> {
        vec![Shape::Servers]
    }

    async fn inject(&self, fault: &ActiveFault<'_>) -> Result<()> {
        eviction::fill(fault, POLICY).await
    }
}
