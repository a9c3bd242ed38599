//! Workloads and clusters in every format, up to the point where a simulation would start.

#![no_main]

use std::time::Duration;

use proffer_lab::{Cluster, FrameworksBy, Options, Source, Study, Timing};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let path = file.path().to_str().unwrap();

    _ = Cluster::read(path);
    _ = Source::read(path, Some(FrameworksBy::Job));
    if let Ok(source) = Source::read(path, None) {
        let cluster = Cluster::read("2x cpus:64;mem:65536;disk:65536;gpus:8").unwrap();
        let second = Duration::from_secs(1);
        let timing = Timing {
            allocation_interval: second,
            reply_latency: second,
            offer_timeout: None,
            give_up_after: second,
        };
        let options = Options { timing, seeds: vec![1], load: 1.0, agents: None };
        _ = Study::new(source, Some(cluster), options);
    }
});
