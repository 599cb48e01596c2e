//! Real Kubernetes API servers on one etcd. Each has a prefix of its own there, and so is a cluster.

use std::path::PathBuf;

use super::{declare, free_port, wait_for_port};
use crate::support::project::Job;
use crate::support::{Ran, Run, Sandbox, parts, wait_until};

const TOKEN: &str = "kube-token";

pub struct Kubernetes {
    dir: PathBuf,
    ports: Vec<(&'static str, u16)>,
    servers: Vec<Job>,
}

impl Kubernetes {
    /// Each name becomes a cluster and a context in `~/kubeconfig`; the first is the current one.
    pub fn start(sandbox: &Sandbox, names: &[&'static str]) -> Self {
        let dir = sandbox.root.join("kubernetes");
        let tokens = sandbox.write(dir.join("tokens"), format!("{TOKEN},tester,1,system:masters\n"));
        let pair = rcgen::KeyPair::generate().unwrap();
        let key = sandbox.write(dir.join("key"), pair.serialize_pem());
        let public_key = sandbox.write(dir.join("key.pub"), pair.public_key_pem());
        let etcd_port = free_port();
        let [clients, peers] = [etcd_port, free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = sandbox.command(parts::tool("etcd"));
        etcd.arg("--data-dir").arg(dir.join("etcd")).args(["--unsafe-no-fsync", "--listen-peer-urls", &peers]);
        etcd.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        etcd.args(["--initial-advertise-peer-urls", &peers, "--initial-cluster", &format!("default={peers}")]);
        let mut servers = vec![sandbox.start(etcd)];
        wait_for_port(etcd_port);

        let ports: Vec<_> = names.iter().map(|name| (*name, free_port())).collect();
        for (name, port) in &ports {
            let mut server = sandbox.command(parts::tool("kube-apiserver"));
            server.args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
            ]);
            server.args([format!("--secure-port={port}"), format!("--etcd-prefix=/{name}")]);
            server.args(["--etcd-servers", &clients, "--service-cluster-ip-range=10.0.0.0/24"]);
            server.arg("--token-auth-file").arg(&tokens).arg("--cert-dir").arg(dir.join(name));
            server.arg("--service-account-key-file").arg(&public_key);
            server.arg("--service-account-signing-key-file").arg(&key);
            server.arg("--service-account-issuer=https://127.0.0.1");
            servers.push(sandbox.start(server));
        }
        let this = Self { dir, ports, servers };
        for (name, server) in names.iter().zip(&this.servers[1..]) {
            wait_until("the cluster has its default namespace", || {
                assert!(!server.members().is_empty(), "{}", server.output());
                std::thread::sleep(std::time::Duration::from_millis(200));
                this.request(sandbox, name, "GET", "").status.success()
            });
        }
        this.use_context(sandbox, names[0]);
        declare(sandbox, "kubernetes", "secret_suffix = \"app\"\nconfig_path = \"~/kubeconfig\"");
        this
    }

    pub fn use_context(&self, sandbox: &Sandbox, current: &str) {
        let (mut clusters, mut contexts) = (String::new(), String::new());
        for (name, port) in &self.ports {
            let authority = self.dir.join(name).join("apiserver.crt").display().to_string();
            clusters += &format!(
                "- cluster:\n    certificate-authority: {authority}\n    server: https://127.0.0.1:{port}\n  name: {name}\n"
            );
            contexts += &format!("- context:\n    cluster: {name}\n    user: tester\n  name: {name}\n");
        }
        let config = format!(
            "apiVersion: v1\nkind: Config\ncurrent-context: {current}\nclusters:\n{clusters}contexts:\n{contexts}\
             users:\n- name: tester\n  user:\n    token: {TOKEN}\n"
        );
        sandbox.write(sandbox.home.join("kubeconfig"), config);
    }

    pub fn has_state(&self, sandbox: &Sandbox, cluster: &str) -> bool {
        !self.request(sandbox, cluster, "GET", "/secrets").ok().json()["items"].as_array().unwrap().is_empty()
    }

    pub fn delete_states(&self, sandbox: &Sandbox, cluster: &str) {
        self.request(sandbox, cluster, "DELETE", "/secrets").ok();
    }

    fn request(&self, sandbox: &Sandbox, cluster: &str, method: &str, path: &str) -> Ran {
        let (_, port) = self.ports.iter().find(|(name, _)| *name == cluster).unwrap();
        let mut curl = sandbox.command("curl");
        curl.args(["-fsS", "-X", method, "-H", &format!("Authorization: Bearer {TOKEN}")]);
        curl.arg("--cacert").arg(self.dir.join(cluster).join("apiserver.crt"));
        curl.arg(format!("https://127.0.0.1:{port}/api/v1/namespaces/default{path}")).run()
    }
}
