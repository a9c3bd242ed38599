//! Fetching through the proxy, and with the certificates, that the agent's environment names.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use tempfile::TempDir;

use crate::harness::*;

/// `me:hunter2`, as a proxy is shown it.
const LOGIN: &str = "bWU6aHVudGVyMg==";

/// Serves on loopback, and gives the address. `answer` gets the lines of each request's head.
fn serve(answer: impl Fn(&[String], &mut TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            answer(&Vec::from_iter(lines.take_while(|line| !line.is_empty())), &mut client);
        }
    });
    address
}

fn reply(client: &mut TcpStream, status: &str, body: &str) {
    let headers = format!("connection: close\r\ncontent-length: {}", body.len());
    write!(client, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").unwrap();
}

fn has_login(head: &[String]) -> bool {
    head.iter().any(|line| line.ends_with(LOGIN))
}

/// A master, and an agent that has further variables.
struct Cluster {
    master: Daemon,
    _agent: Process,
    _work_dir: TempDir,
}

impl Cluster {
    fn start(variables: &[(&str, &str)]) -> Self {
        let (master, work_dir) = (master(&[]), TempDir::new().unwrap());
        let mut command = proffer(&["agent", "--port", "0", "--master", &master.address]);
        command.args(["--cgroups-root", "none"]);
        command.args(["--resources", "cpus:1;mem:256", "--work-dir"]).arg(work_dir.path());
        command.env_clear().envs(variables.iter().copied()).current_dir(std::env::temp_dir());
        Cluster { master, _agent: Process::start(&mut command), _work_dir: work_dir }
    }

    fn run(&self, uri: &str, script: &str) -> Output {
        self.master.run(&["run", "--uri", uri, "--", script])
    }
}

#[test]
fn a_uri_is_fetched_through_the_proxy_whose_password_the_task_never_sees() {
    let origin = || {
        serve(|head, client| {
            reply(client, "200 OK", if has_login(head) { "leak" } else { "direct" })
        })
    };
    let (first, second) = (origin(), origin());
    let proxy = serve(move |head, client| match &head[0] {
        _ if !has_login(head) => reply(client, "407 Proxy Authentication Required", ""),
        line if line.contains("/moved/") => {
            reply(client, &format!("302 Found\r\nlocation: http://{second}/f"), "");
        }
        line if line.contains("/circle/") => {
            reply(client, "302 Found\r\nlocation: /circle/f", "");
        }
        _ => reply(client, "200 OK", "proxied"),
    });
    let (proxy, uri) =
        (format!("http://me:hunter2@{proxy}"), |path| format!("http://{first}{path}"));

    let cluster = Cluster::start(&[("http_proxy", &proxy), ("HTTP_PROXY", "")]);
    assert_eq!(cluster.run(&uri("/f"), "cat f").success(), "proxied");
    assert_eq!(cluster.run(&uri("/moved/f"), "cat f").success(), "proxied");
    cluster.run(&uri("/circle/f"), "true").fails_with("too many redirects");
    let seen = cluster.run(&uri("/f"), "env; cat /proc/$$/environ stderr").success();
    assert!(seen.contains("MESOS_SANDBOX") && !seen.contains("hunter2"), "{seen}");

    for exempt in ["127.0.0.1", "*"] {
        let cluster = Cluster::start(&[("http_proxy", &proxy), ("no_proxy", exempt)]);
        assert_eq!(cluster.run(&uri("/f"), "cat f").success(), "direct");
    }
}

#[test]
fn a_server_is_trusted_if_ssl_cert_file_names_its_issuer() {
    let files = TempDir::new().unwrap();
    let path = |name| files.path().join(name).display().to_string();
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=files \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
                   -keyout key -out cert";
    let mut openssl = Command::new("openssl");
    Process::start(openssl.args(certify.split(' ')).current_dir(&files)).finish().success();
    let server = master(&["--tls-cert", &path("cert"), "--tls-key", &path("key")]);
    let (uri, script) = (format!("https://{}/version", server.address), "grep -c 1.11.0 version");

    Cluster::start(&[]).run(&uri, script).fails_with("certificate");
    let relative = format!("{}/cert", files.path().file_name().unwrap().display());
    assert_eq!(Cluster::start(&[("SSL_CERT_FILE", &relative)]).run(&uri, script).success(), "1\n");

    let (address, (tunnelled, tunnels)) = (server.address.clone(), std::sync::mpsc::channel());
    let proxy = serve(move |head, client| {
        tunnelled.send((head[0].clone(), has_login(head))).unwrap();
        let server = TcpStream::connect(&address).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        for (from, to) in [(&*client, &server), (&server, &*client)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
        }
    });
    let proxy = format!("http://me:hunter2@{proxy}");
    let cluster = Cluster::start(&[("SSL_CERT_FILE", &path("cert")), ("https_proxy", &proxy)]);
    assert_eq!(cluster.run(&uri, script).success(), "1\n");
    assert_eq!(tunnels.try_recv(), Ok((format!("CONNECT {} HTTP/1.1", server.address), true)));
}
