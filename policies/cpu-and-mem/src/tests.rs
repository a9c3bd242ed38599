use proffer_sdk::testing::*;

use super::*;

#[test]
fn an_offer_needs_both_cpus_and_memory() {
    let policy = CpuAndMem::default();
    assert!(verdict(&policy, "cpus:0.01;mem:32").is_offer());
    assert!(verdict(&policy, "cpus:2").reason().unwrap().contains("must hold memory"));
    assert!(verdict(&policy, "mem:1024").reason().unwrap().contains("must hold cpus"));
}

#[test]
fn a_negative_minimum_is_refused() {
    let refusal = configure::<CpuAndMem>(r#"{"min_mem": -1}"#).err();
    assert_eq!(refusal.unwrap(), "min_mem cannot be negative");
}
