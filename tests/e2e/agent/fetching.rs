//! A command's URIs.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use proffer_mesos::v1::TaskState::*;
use tempfile::TempDir;

use super::mock_master::*;
use crate::harness::*;

/// Archives as real tools write them, and ones that try to write to the directory `outside`.
const MAKE_ARCHIVES: &str = r#"
import gzip, io, os, tarfile, zipfile
outside = os.path.abspath("outside")
os.mkdir(outside)

def tar(name, *entries):
    with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as archive:
        for path, kind, content in entries:
            info = tarfile.TarInfo(path)
            info.type, info.mode = kind, 0o4755
            if kind == tarfile.REGTYPE:
                info.size = len(content)
            else:
                info.linkname = content
            archive.addfile(info, io.BytesIO(content.encode()))

def zip(name, *entries):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, mode, content in entries:
            info = zipfile.ZipInfo(path)
            info.external_attr = mode << 16
            archive.writestr(info, content)

FILE, SOFT, HARD = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
tar("good.tar.gz", ("./bin/a", FILE, "echo tar"), ("b", HARD, "bin/a"), ("c", SOFT, "b"))
zip("good.zip", ("z/run", 0o100755, "echo zip"))
open("note.gz", "wb").write(gzip.compress(b"gz\n"))
tar("dots.tar", ("../" * 20 + outside + "/f", FILE, "x"))
tar("absolute.tar", (outside + "/f", FILE, "x"))
tar("link.tar", ("l", SOFT, outside), ("l/f", FILE, "x"))
tar("hard.tar", ("h", HARD, os.path.abspath("note.gz")))
zip("dots.zip", ("../" * 20 + outside + "/f", 0o100644, "x"))
zip("link.zip", ("l", 0o120777, outside), ("l/f", 0o100644, "x"))
"#;

fn archives() -> TempDir {
    let directory = TempDir::new().unwrap();
    Process::start(venv("python").args(["-c", MAKE_ARCHIVES]).current_dir(&directory))
        .finish()
        .success();
    directory
}

fn fetching(command: &str, uris: Value) -> Value {
    with(shell("t", ""), json!({"command": {"value": command, "uris": uris}}))
}

/// Answers one request on loopback, and gives the server's address.
fn serve_once(status: &'static str, body: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(client, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .unwrap();
    });
    address
}

#[test]
fn files_are_fetched_and_archives_unpacked() {
    let (mut mock, archives) = (Mock::start(&[]), archives());
    let path = |name: &str| archives.path().join(name).display().to_string();
    let uris = json!([
        {"value": path("good.tar.gz")},
        {"value": format!("file://{}", path("good.zip"))},
        {"value": path("note.gz"), "output_file": "in/here.gz"},
        {"value": path("dots.tar"), "extract": false},
        {"value": format!("http://{}/web?v=1", serve_once("200 OK", "echo web")), "executable": true},
    ]);
    let command = "./c && z/run && cat in/here && ./web && [ -f dots.tar ] && [ ! -u b ]";
    let status = mock.run(fetching(command, uris));
    assert_eq!(status.state(), TaskFinished, "{status:?}");
    assert_eq!(mock.read("t", "stdout"), "tar\nzip\ngz\nweb\n");
}

#[test]
fn nothing_fetched_lands_outside_the_sandbox() {
    let (mut mock, archives) = (Mock::start(&[]), archives());
    let path = |name: &str| archives.path().join(name);
    let hostile = ["dots.tar", "absolute.tar", "link.tar", "hard.tar", "dots.zip", "link.zip"];
    let renamed = [path("outside/f"), Path::new("../f").into()];
    let renamed = renamed.map(|to| json!({"value": path("note.gz"), "output_file": to}));
    for uri in hostile.map(|name| json!({"value": path(name)})).into_iter().chain(renamed) {
        let status = mock.run(fetching("true", json!([uri])));
        assert!(status.message().contains("outside the sandbox"), "{uri}: {status:?}");
    }
    assert_eq!(fs::read_dir(path("outside")).unwrap().count(), 0);
}

#[test]
fn a_failed_fetch_names_its_cause_and_no_secret() {
    let mut mock = Mock::start(&[]);
    let absent = format!("http://me:hunter2@{}/f?key=hunter2", serve_once("404 Not Found", ""));
    for (uri, cause) in
        [(&*absent, "404"), ("hdfs:///f", "hdfs"), ("/no/such/file", "No such file")]
    {
        let status = mock.run(fetching("true", json!([{"value": uri}])));
        assert_eq!(status.state(), TaskFailed);
        assert!(
            status.message().contains(cause) && !status.message().contains("hunter2"),
            "{status:?}"
        );
    }
}
