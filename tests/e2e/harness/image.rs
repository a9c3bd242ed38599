//! A small image, made here and served from a registry on loopback.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::{Process, Registry};

impl Registry {
    /// Pushes BusyBox with `/greeting`, and gives the image's name. `options` are for `umoci config`.
    #[track_caller]
    pub fn push_image(&self, tag: &str, greeting: &str, options: &[&str]) -> String {
        let folder = TempDir::new().unwrap();
        let files = folder.path().join("files");
        fs::create_dir_all(files.join("bin")).unwrap();
        fs::copy("/bin/busybox", files.join("bin/busybox")).unwrap();
        for program in
            ["cat", "echo", "httpd", "id", "ls", "pwd", "sh", "sleep", "tail", "test", "touch"]
        {
            std::os::unix::fs::symlink("busybox", files.join("bin").join(program)).unwrap();
        }
        fs::write(files.join("greeting"), format!("{greeting}\n")).unwrap();
        let name = format!("{}/{tag}", self.address);
        let run = |program: &str, line: &str, more: &[&str]| {
            let mut command = Command::new(program);
            command.args(line.split(' ')).args(more).current_dir(&folder).env("NO_PROXY", "*");
            Process::start(&mut command).finish().success();
        };
        run("umoci", "init --layout layout", &[]);
        run("umoci", "new --image layout:it", &[]);
        run("umoci", "insert --rootless --image layout:it files /", &[]);
        run("umoci", "config --image layout:it", options);
        run(
            "skopeo",
            "copy --quiet --dest-tls-verify=false oci:layout:it",
            &[&format!("docker://{name}")],
        );
        name
    }
}
