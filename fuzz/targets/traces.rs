//! Workloads and clusters in every format, up to the point where a simulation would start.

#![no_main]

use proffer_lab::{Cluster, FrameworksBy, Options, Reading, Source, Study};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let path = file.path().to_str().unwrap();

    _ = Cluster::read(path);
    _ = Source::read(path, Reading { by: Some(FrameworksBy::User), ..Reading::default() });
    if let Ok(source) = Source::read(path, Reading::default()) {
        let cluster = Cluster::read("2x cpus:64;mem:65536;disk:65536;gpus:8").unwrap();
        _ = Study::new(source, Some(cluster), Options::default());
    }
});
