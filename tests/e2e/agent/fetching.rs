//! A command's URIs.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use proffer_mesos::v1::TaskState::*;
use tempfile::TempDir;

use super::mock_master::*;
use crate::harness::*;

/// Archives as real tools write them, and ones that try to write to the directory `outside`.
const MAKE_ARCHIVES: &str = r#"
import bz2, gzip, io, lzma, os, tarfile, zipfile
outside = os.path.abspath("outside")
os.mkdir(outside)

def tar(name, *entries):
    with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as archive:
        for path, kind, content in entries:
            info = tarfile.TarInfo(path)
            info.type, info.mode = kind, 0o500 if kind == tarfile.DIRTYPE else 0o4755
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
tar("private.tar", ("tarred", tarfile.DIRTYPE, ""), ("tarred/f", FILE, "x"))
zip("private.zip", ("zipped/", 0o40700, ""))

# The first name is also how bzip2's output starts.
tar("plain", ("BZh91AY&SY", FILE, ""), ("inside", FILE, "found"))
zip("zipped", ("inside", 0o100644, "found"))
plain, zipped = open("plain", "rb").read(), open("zipped", "rb").read()
os.mkdir("kinds")
for name, content in {
    "a.tar.bz2": bz2.compress(plain),
    "a.tar.xz": lzma.compress(plain),
    "two-streams.tbz2": bz2.compress(plain[:600]) + bz2.compress(plain[600:]),
    "two-streams.txz": lzma.compress(plain[:600]) + lzma.compress(plain[600:]),
    "gzip.tar": gzip.compress(plain),
    "gzip-twice.tar.gz": gzip.compress(gzip.compress(plain)),
    "plain.tgz": plain,
    "plain.zip": plain,
    "xz.tar.gz": lzma.compress(plain),
    "zip.tar": zipped,
    "self-extracting.zip": b"exit\n" + zipped,
}.items():
    open("kinds/" + name, "wb").write(content)
open("a.jar", "wb").write(zipped)
open("page.tar.gz", "w").write("<html>Please sign in</html>" * 40)
open("cut.tar.xz", "wb").write(lzma.compress(plain)[:60])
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
    let command =
        "./c && z/run && [ -f in/here.gz ] && cat here && ./web && [ -f dots.tar ] && [ ! -u b ]";
    let status = mock.run(fetching(command, uris));
    assert_eq!(status.state(), TaskFinished, "{status:?}");
    assert_eq!(mock.read("t", "stdout"), "tar\nzip\ngz\nweb\n");
}

#[test]
fn a_cached_uri_is_downloaded_once_and_no_task_can_spoil_the_next_ones_copy() {
    let mut mock = Mock::start(&[]);
    let url = format!("http://{}/f", serve_once("200 OK", "kept"));
    for _ in 0..3 {
        let uris = json!([{"value": url, "cache": true}]);
        let status = mock.run(fetching("grep -x kept f && echo spoilt > f", uris));
        assert_eq!(status.state(), TaskFinished, "{status:?}");
    }
    assert_eq!(mock.run(fetching("true", json!([{"value": url}]))).state(), TaskFailed);
}

#[test]
fn an_archive_is_unpacked_by_its_content_whatever_kind_its_name_says() {
    let (mut mock, archives) = (Mock::start(&[]), archives());
    let kinds = fs::read_dir(archives.path().join("kinds")).unwrap();
    let kinds: Vec<_> = kinds.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(kinds.len(), 11);
    let fails = |path: &_| {
        let status = mock.run(fetching("grep -x found inside", json!([{"value": path}])));
        status.state() != TaskFinished
    };
    assert_eq!(Vec::from_iter(kinds.into_iter().filter(fails)), [] as [&Path; 0]);

    let mut fetch = |name| {
        mock.run(fetching("[ ! -e inside ]", json!([{"value": archives.path().join(name)}])))
    };
    assert_eq!(fetch("a.jar").state(), TaskFinished);
    assert!(fetch("page.tar.gz").message().contains("no tar or zip archive"));
    assert!(fetch("cut.tar.xz").message().contains("cannot fetch"));
}

#[test]
fn files_and_directories_keep_their_modes_but_not_setuid() {
    let (mut mock, archives) = (Mock::start(&[]), archives());
    let path = |name: &str| archives.path().join(name);
    for (name, mode) in [("run.sh", 0o4700), ("key", 0o400)] {
        fs::write(path(name), "stat -c %a run.sh key tarred zipped | xargs").unwrap();
        fs::set_permissions(path(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    let uris = ["run.sh", "key", "private.tar", "private.zip"].map(|it| json!({"value": path(it)}));
    let status = mock.run(fetching("./run.sh", json!(uris)));
    assert_eq!(status.state(), TaskFinished, "{status:?}");
    assert_eq!(mock.read("t", "stdout"), "700 400 700 700\n");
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
    let partial = format!("http://{}/f", serve_once("206 Partial Content", "par"));
    let others = [("hdfs:///f", "hdfs"), ("/no/such/file", "No such file")];
    for (uri, cause) in [(&*absent, "404"), (&*partial, "206")].into_iter().chain(others) {
        let status = mock.run(fetching("true", json!([{"value": uri}])));
        assert_eq!(status.state(), TaskFailed);
        assert!(
            status.message().contains(cause) && !status.message().contains("hunter2"),
            "{status:?}"
        );
    }
}
