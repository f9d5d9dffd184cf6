//! Servers that run out of memory, and evict the keys that have a lease.

use anyhow::Result;
use async_trait::async_trait;

use super::shared::{
    ActiveFault, Effects, Need, Outage, Package, RandomTargets, Script, Shape, eviction,
};
use crate::setup::Setup;

const POLICY: &str = "volatile-random";

pub struct Evict;

#[async_trait(?Send)]
impl Package for Evict {
    fn name(&self) -> &'static str {
        "evict"
    }

    fn help(&self) -> &'static str {
        "Have Redis evict keys that have a lease"
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::LockKeys]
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
