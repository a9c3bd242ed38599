//! Policies in a real OCI registry.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::*;

/// A folder with `mine.wasm`, which is also where Docker's logins are looked for.
struct Author(TempDir);

impl Author {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::copy(own_module("backoff"), folder.path().join("mine.wasm")).unwrap();
        Self(folder)
    }

    #[track_caller]
    fn run(&self, line: &str) -> Output {
        let words = Vec::from_iter(line.split(' '));
        let mut command = if words[0] == "proffer" { proffer(&[]) } else { Command::new(words[0]) };
        // Nothing listens there, so whatever asks a proxy for a registry on loopback fails.
        command
            .env("ALL_PROXY", "http://127.0.0.1:1")
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
        if self.0.path().join("cert.pem").exists() {
            command.env("SSL_CERT_FILE", "cert.pem");
        }
        Process::start(command.args(&words[1..]).env("DOCKER_CONFIG", ".").current_dir(&self.0))
            .finish()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn a_module_travels_with_its_signature_and_is_accepted_wherever_a_policy_is() {
    let (registry, author) = (Registry::start(json!({}), json!({})), Author::new());
    let [signed, unsigned] =
        ["v1", "draft"].map(|tag| format!("oci://{}/team/mine:{tag}", registry.address));
    author.run(&format!("proffer policy push mine.wasm {unsigned}")).success();
    author.run("minisign -G -W -p team.pub -s team.key").success();
    author.run("minisign -S -s team.key -m mine.wasm").success();
    let pushed = author.run(&format!("proffer policy push mine.wasm {signed} --json")).json();
    let (pinned, digest) = (pushed["source"].as_str().unwrap(), pushed["digest"].as_str().unwrap());

    let request =
        Request::new("GET", &format!("http://{}/v2/team/mine/manifests/v1", registry.address));
    let manifest =
        request.header("Accept", "application/vnd.oci.image.manifest.v1+json").send().json();
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(column(&manifest["layers"], "mediaType"), ["application/wasm"]);
    let config =
        fs::read(registry.blob(&manifest["config"]["digest"].as_str().unwrap()[7..])).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&config).unwrap()["layerDigests"],
        json!([format!("sha256:{digest}")])
    );

    author.run(&format!("proffer policy pull {pinned} copy.wasm")).success();
    assert!(author.read("copy.wasm") == author.read("mine.wasm"));
    assert_eq!(author.read("copy.wasm.minisig"), author.read("mine.wasm.minisig"));
    author.run(&format!("proffer policy pull {unsigned} copy.wasm")).success();
    assert!(!author.0.path().join("copy.wasm.minisig").exists());
    author.run(&format!("proffer policy check {signed}:step=2+pack")).success();

    let master = master(&["--trusted-key", author.0.path().join("team.pub").to_str().unwrap()]);
    let activate = |policy: &str| {
        author.run(&format!("proffer policy activate {policy} --json --master {}", master.address))
    };
    activate(&unsigned).fails_with("only signed modules");
    let link = activate(&format!("pack+{signed}:step=2")).json()["active"]["links"][1].take();
    assert_eq!([&link["digest"], &link["settings"]], [&json!(digest), &json!({"step": 2})]);
    assert_eq!(json_of(&master, "export")["policy"][1]["module"], pinned);
    let by_route =
        |policy: &str| master.post("/proffer/v1/policy/activate", &json!({"policy": policy}));
    by_route(&unsigned).expect(422, "only signed modules");
    assert_eq!(by_route(pinned).json()["active"]["digest"], digest);

    activate(&signed.replace("v1", "v2")).fails_with("no such module");
    fs::write(
        registry.blob(digest),
        author.read("mine.wasm").iter().rev().copied().collect::<Vec<_>>(),
    )
    .unwrap();
    activate(&signed).fails_with("as its digest promises");
    let manifest = registry.blob(pinned.rsplit(':').next().unwrap());
    fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replace("backoff", "backofF"))
        .unwrap();
    activate(pinned).fails_with("igest");
}

#[test]
fn dockers_login_is_used_over_tls() {
    let author = Author::new();
    author.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem",
    ).success();
    let path = |name: &str| author.0.path().join(name);
    // The password is `sesame`.
    fs::write(
        path("htpasswd"),
        "ann:$2b$04$63hzt6cjsA0tGYOskj8CkukOCfmiLH2SoreC4aBD/oU9wHJ8hoGka\n",
    )
    .unwrap();
    let auth = json!({"auth": {"htpasswd": {"realm": "test", "path": path("htpasswd")}}});
    let registry =
        Registry::start(auth, json!({"certificate": path("cert.pem"), "key": path("key.pem")}));
    let push =
        || author.run(&format!("proffer policy push mine.wasm oci://{}/mine:v1", registry.address));
    let log_in = |password: &str| {
        let login =
            json!({"auths": {&registry.address: {"username": "ann", "password": password}}});
        fs::write(path("config.json"), login.to_string()).unwrap();
    };
    push().fails_with("run `docker login`");
    log_in("wrong");
    push().fails_with("refuses the login of \"ann\"");
    log_in("sesame");
    push().success();
    fs::remove_file(path("cert.pem")).unwrap();
    push().fails_with("SSL_CERT_FILE");
}
