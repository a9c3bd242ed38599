//! What becomes of stored modules when a trusted key is removed.

use std::process::Command;

use tempfile::TempDir;

use super::*;

/// A master that trusts the keys `kept` and `removed`, and a copy of `pack` that `removed` signed.
struct Scene {
    master: Daemon,
    files: TempDir,
    module: String,
}

impl Scene {
    fn new(flags: &[&str]) -> Self {
        let files = TempDir::new().unwrap();
        let path = |name| files.path().join(name).to_str().unwrap().to_owned();
        for name in ["kept", "removed"] {
            minisign(&files, &format!("-G -W -p {name}.pub -s {name}.key"));
        }
        let module = path("m.wasm");
        std::fs::copy(own_module("pack"), &module).unwrap();
        minisign(&files, "-S -s removed.key -m m.wasm");
        let keys = ["--trusted-key", &path("kept.pub"), "--trusted-key", &path("removed.pub")];
        Self { master: master(&[&keys, flags].concat()), files, module }
    }

    /// Also leaves out any further flags.
    fn remove_key(&mut self) {
        self.master.arguments.truncate(3);
        self.master.restart();
    }
}

fn minisign(files: &TempDir, arguments: &str) {
    let mut command = Command::new("minisign");
    Process::start(command.args(arguments.split(' ')).current_dir(files)).finish().success();
}

#[test]
fn what_only_a_removed_key_signed_cannot_return_until_it_is_signed_again() {
    let mut scene = Scene::new(&[]);
    let digest = scene.master.run(&["policy", "activate", &scene.module, "--json"]).json()["active"]["digest"].take();
    let digest = digest.as_str().unwrap();
    scene.master.run(&["policy", "activate", "fifo"]).success();
    scene.remove_key();

    let Scene { master, files, module } = &scene;
    for command in [
        &["policy", "rollback"][..],
        &["policy", "activate", digest],
        &["policy", "shadow", digest],
        &["experiment", "start", "drf", digest],
    ] {
        master.run(command).fails_with("not among this master's --trusted-key");
    }
    assert_says(
        &master.run(&["policy", "status"]).success(),
        &["active    fifo", "untrusted pack"],
    );

    minisign(files, "-S -s kept.key -m m.wasm");
    let signature = std::fs::read_to_string(format!("{module}.minisig")).unwrap();
    let url =
        reqwest::Url::parse_with_params("http://127.0.0.1/", [("signature", signature)]).unwrap();
    let upload = master.request("POST", &format!("/proffer/v1/modules?{}", url.query().unwrap()));
    upload.body(std::fs::read(module).unwrap()).send().json();
    master.run(&["policy", "rollback"]).success();
    assert_eq!(status(master)["active"]["digest"], digest);
}

#[test]
fn a_master_starts_without_what_only_a_removed_key_signed() {
    let own = own_module("spread");
    let mut scene = Scene::new(&["--policy", own.path().to_str().unwrap()]);
    let Scene { master, module, .. } = &scene;
    master.run(&["policy", "activate", module]).success();
    master.run(&["policy", "shadow", module]).success();
    master.run(&["experiment", "start", "fifo", module]).success();
    scene.remove_key();

    // The first master's own policy needs no signature, even when the flag is gone.
    let expected = ["shadow_stopped pack", "experiment_stopped pack", "eject spread"];
    assert_eq!(history(&scene.master)[4..], expected);
    let said = scene.master.run(&["policy", "status"]).success();
    assert_says(&said, &["active    spread", "pack is no longer trusted"]);
}
