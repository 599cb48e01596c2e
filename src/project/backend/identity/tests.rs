use super::*;

const AWS_CONFIG: &str = "
[default]
region = eu-west-1
[profile a]
endpoint_url = http://a:9000 # ours
[profile also-a]
services = mine
[profile b]
endpoint_url=http://b:9000
[profile china]
region = cn-north-1
[services mine]
dynamodb =
  endpoint_url = http://other
s3 =
  endpoint_url = http://a:9000/
";

fn kubeconfig(current: &str) -> String {
    format!(
        "current-context: {current}
clusters:
- {{name: one, cluster: {{server: 'https://one'}}}}
- name: two
  cluster:
    server: https://two
contexts:
- {{name: dev, context: {{cluster: one}}}}
- {{name: admin, context: {{cluster: one}}}}
- {{name: prod, context: {{cluster: two}}}}"
    )
}

/// `spec` is the settings as JSON members, then `|` and the variables.
fn with_settings<T>(kind: &str, spec: &str, use_them: impl FnOnce(Settings) -> T) -> T {
    let home = tempfile::tempdir().unwrap();
    for (name, text) in [(".aws/config", AWS_CONFIG), ("dev", &kubeconfig("dev")), ("prod", &kubeconfig("prod"))] {
        fs::write_private(&home.path().join(name), text.replace('\n', "\r\n").as_bytes()).unwrap();
    }
    let (members, variables) = spec.split_once('|').unwrap_or((spec, ""));
    let variables: Vec<_> = variables.split_whitespace().filter_map(|pair| pair.split_once('=')).collect();
    let env = Env::new("/", &variables).with("HOME", home.path());
    let backend = Backend::named(kind.to_owned(), serde_json::from_str(&format!("{{{members}}}")).unwrap());
    use_them(Settings { backend: &backend, env: &env, dir: home.path() })
}

fn address(kind: &str, spec: &str) -> String {
    with_settings(kind, spec, |settings| settings.address("default"))
}

#[test]
fn these_are_different_states() {
    for (kind, one, other) in [
        ("kubernetes", r#""config_path": "dev""#, r#""config_path": "prod""#),
        ("kubernetes", r#""config_paths": ["dev", "prod"]"#, r#""config_paths": ["prod", "dev"]"#),
        ("kubernetes", "|KUBE_CONFIG_PATHS=none:dev", "|KUBE_CONFIG_PATHS=none:dev KUBE_CTX=prod"),
        ("kubernetes", "|KUBE_CONFIG_PATH=dev", "|KUBE_CONFIG_PATH=dev KUBE_CTX_CLUSTER=two"),
        (
            "kubernetes",
            r#""in_cluster_config": true|KUBERNETES_SERVICE_HOST=10.0.0.1"#,
            r#""in_cluster_config": true|KUBERNETES_SERVICE_HOST=10.1.0.1"#,
        ),
        ("http", r#""address": "http://h/?state_key=a""#, r#""address": "http://h/?state_key=b""#),
        ("http", r#""address": "http://h/?username=a""#, r#""address": "http://h/?username=b""#),
        ("http", r#""address": "http://h/?design=a""#, r#""address": "http://h/?design=b""#),
        ("http", r#""address": "http://h/?st=a""#, r#""address": "http://h/?st=b""#),
        ("http", r#""username": "a""#, "|TF_HTTP_USERNAME=b"),
        ("http", r#""address": "http://a:x@h/""#, r#""address": "http://b:x@h/""#),
        ("http", r#""headers": {"X-Tenant": "a"}"#, r#""headers": {"X-Tenant": "b"}"#),
        ("s3", r#""profile": "a""#, r#""profile": "b""#),
        ("s3", "", "|AWS_PROFILE=also-a"),
        ("s3", "", "|AWS_PROFILE=china"),
        ("s3", r#""region": "us-east-1""#, r#""region": "us-gov-east-1""#),
        ("gcs", r#""storage_custom_endpoint": "http://a""#, r#""storage_custom_endpoint": "http://b""#),
        ("gcs", "|STORAGE_EMULATOR_HOST=a:1", "|STORAGE_EMULATOR_HOST=a:2"),
        ("azurerm", "", "|ARM_ENVIRONMENT=usgovernment"),
        ("oci", r#""region": "a""#, r#""region": "b""#),
        ("pg", r#""conn_str": "postgres://a:x@h""#, r#""conn_str": "postgres://b:x@h""#),
        ("pg", r#""conn_str": "host=h"|PGUSER=a"#, r#""conn_str": "host=h"|PGUSER=b"#),
        ("pg", "|PGSERVICE=a", "|PGSERVICE=b"),
        ("pg", r#""conn_str": "service=a""#, r#""conn_str": "service=b""#),
        ("consul", "", "|CONSUL_NAMESPACE=a"),
        ("consul", "", "|CONSUL_PARTITION=a"),
        ("other", r#""state_key": "a""#, r#""state_key": "b""#),
    ] {
        assert_ne!(address(kind, one), address(kind, other), "{kind}: {one} and {other}");
    }
}

#[test]
fn these_are_one_state() {
    for (kind, one, other) in [
        ("kubernetes", r#""config_path": "~/dev""#, r#""config_paths": ["prod"], "config_context": "admin""#),
        ("kubernetes", r#""config_path": "prod""#, r#""host": "https://two/", "namespace": "default""#),
        ("http", r#""address": "http://u:x@h/?a=1&b=2&token=x""#, r#""address": "http://u:y@h/?b=2&a=1&api_key=y""#),
        ("http", r#""address": "http://h/?sig=x&se=1""#, r#""address": "http://h/?sig=y&se=2""#),
        ("http", r#""address": "http://u:x@h/""#, r#""username": "u", "password": "y"|TF_HTTP_ADDRESS=http://h/"#),
        ("s3", "|AWS_PROFILE=a", "|AWS_PROFILE=also-a"),
        ("s3", "|AWS_PROFILE=a", r#""endpoints": {"s3": "http://a:9000"}|AWS_PROFILE=b"#),
        ("s3", "", "|AWS_PROFILE=a AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true"),
        ("s3", r#""region": "us-east-1""#, r#""workspace_key_prefix": "x", "profile": "none", "secret_key": "x""#),
        ("gcs", r#""prefix": "p""#, r#""prefix": "/p/""#),
        ("pg", r#""conn_str": "postgres://a:x@h/d""#, r#""conn_str": "postgres://b@h:5432/d"|PGHOST=z PGDATABASE=z"#),
        ("pg", r#""conn_str": "postgres://d@h?sslmode=disable""#, r#""conn_str": "dbname = 'd'"|PGHOST=h"#),
        ("pg", "", r#""schema_name": "terraform_remote_state""#),
        ("consul", "", "|CONSUL_HTTP_ADDR=http://127.0.0.1:8500"),
        ("other", r#""url": "u", "api_token": "x""#, r#""url": "u", "api_token": "y", "unset": null"#),
    ] {
        assert_eq!(address(kind, one), address(kind, other), "{kind}: {one} and {other}");
    }
}

#[test]
fn the_fingerprint_follows_what_the_address_leaves_out() {
    let fingerprint = |kind, spec| with_settings(kind, spec, |settings| settings.fingerprint());
    assert_ne!(fingerprint("http", r#""password": "a""#), fingerprint("http", r#""password": "b""#));
    let with_key = |key| format!(r#""profile": "a"|AWS_ACCESS_KEY_ID={key}"#);
    let (one, other) = (with_key("a"), with_key("b"));
    assert_ne!(fingerprint("s3", &one), fingerprint("s3", &other));
    assert_eq!(fingerprint("http", r#""username": null"#), fingerprint("http", "|PGHOST=h"));
    assert_ne!(fingerprint("kubernetes", "|KUBE_CONFIG_PATH=dev"), fingerprint("kubernetes", "|KUBE_CONFIG_PATH=prod"));
}

#[test]
fn a_new_login_to_a_public_cloud_leads_to_the_same_state() {
    for (kind, variable) in
        [("s3", "AWS_SESSION_TOKEN"), ("gcs", "GOOGLE_OAUTH_ACCESS_TOKEN"), ("azurerm", "ARM_OIDC_TOKEN")]
    {
        let fingerprint = |token| with_settings(kind, &format!("|{variable}={token}"), |it| it.fingerprint());
        assert_eq!(fingerprint("a"), fingerprint("b"), "{kind}");
    }
}

#[test]
fn an_empty_workspace_prefix_is_not_the_default_one() {
    let address = |spec| with_settings("s3", spec, |settings| settings.address("dev"));
    assert_ne!(address(r#""workspace_key_prefix": """#), address(""));
    assert_eq!(address(r#""workspace_key_prefix": "env:""#), address(""));
}
