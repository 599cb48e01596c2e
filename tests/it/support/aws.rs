//! The real aws provider, on moto. A plan takes seconds of processor time, so these tests are run by name.

use super::Sandbox;
use super::backends::{self, declare};
use super::project::Job;

pub const VERSION: &str = "6.46.0";

/// The endpoint, the region and the credentials come from the environment; see `Aws::connect`.
pub const PROVIDER: &str = r#"provider "aws" {
  s3_use_path_style       = true
  skip_metadata_api_check = true
}
"#;

/// An empty AWS, but for a bucket `states`. It stops when this is dropped.
pub struct Aws {
    _moto: Job,
    url: String,
}

impl Aws {
    /// Connects this sandbox, and writes nothing into its project.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let (moto, port) = backends::moto(sandbox);
        let aws = Self { _moto: moto, url: format!("http://127.0.0.1:{port}") };
        aws.connect(sandbox);
        aws
    }

    /// Offers the provider, and points it and the s3 backend at this AWS. Call it for each further machine.
    pub fn connect(&self, sandbox: &mut Sandbox) {
        sandbox.mirror_provider("aws", VERSION);
        sandbox.set("AWS_ENDPOINT_URL", &self.url);
        // S3 Control puts the account's number before the host, which only a proxy can take to moto.
        sandbox.set("HTTP_PROXY", &self.url);
        sandbox.set("http_proxy", &self.url);
        sandbox.set("AWS_REGION", "us-east-1");
        sandbox.set("AWS_ACCESS_KEY_ID", "test");
        sandbox.set("AWS_SECRET_ACCESS_KEY", "aws-secret-key");
    }

    /// The settings of an `s3` backend for a key in `states`.
    pub fn backend(key: &str) -> String {
        format!(
            r#"    bucket = "states"
    key = "{key}"
    region = "us-east-1"
    use_path_style = true
    use_lockfile = true
    skip_credentials_validation = true
    skip_requesting_account_id = true
    skip_metadata_api_check = true"#
        )
    }

    /// Writes `backend.tf` into the sandbox's project.
    pub fn keep_state(sandbox: &Sandbox, key: &str) {
        declare(sandbox, "s3", &Self::backend(key));
    }
}
