//! The parts of the plan file's protocol buffer that are read. Every other field is skipped.

use prost::Message;
use prost::bytes::Bytes;

/// The values of `Change::action`.
pub const NO_OP: u64 = 0;
pub const CREATE: u64 = 1;
pub const READ: u64 = 2;
pub const UPDATE: u64 = 3;
pub const DELETE: u64 = 5;
pub const DELETE_THEN_CREATE: u64 = 6;
pub const CREATE_THEN_DELETE: u64 = 7;
pub const FORGET: u64 = 8;
/// A replacement under `destroy = false`, in Terraform and in OpenTofu.
pub const CREATE_THEN_FORGET: u64 = 9;
pub const FORGET_THEN_CREATE: u64 = 10;

#[derive(Message)]
pub struct Plan {
    #[prost(uint64, tag = "1")]
    pub format: u64,
    #[prost(message, repeated, tag = "3")]
    pub changes: Vec<InstanceChange>,
    #[prost(string, repeated, tag = "5")]
    pub targets: Vec<String>,
    /// OpenTofu's `-exclude`.
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub excluded: Vec<Bytes>,
    #[prost(string, tag = "14")]
    pub terraform_version: String,
    #[prost(uint64, tag = "17")]
    pub mode: u64,
}

/// The same message, for when the changes are not wanted.
#[derive(Message)]
pub struct PlanBackend {
    #[prost(message, optional, tag = "13")]
    pub backend: Option<Backend>,
}

#[derive(Message)]
pub struct Backend {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(message, optional, tag = "2")]
    pub settings: Option<Packed>,
}

#[derive(Message)]
pub struct InstanceChange {
    /// Before 1.1 the address is stored in parts, in fields 1 to 6.
    #[prost(string, tag = "1")]
    pub module: String,
    #[prost(bool, tag = "2")]
    pub is_data: bool,
    #[prost(string, tag = "3")]
    pub kind: String,
    #[prost(string, tag = "4")]
    pub name: String,
    #[prost(string, optional, tag = "5")]
    pub key: Option<String>,
    #[prost(int64, optional, tag = "6")]
    pub index: Option<i64>,
    #[prost(string, tag = "7")]
    pub deposed_key: String,
    #[prost(message, optional, tag = "9")]
    pub change: Option<Change>,
    #[prost(message, repeated, tag = "11")]
    pub forced_by: Vec<Path>,
    #[prost(uint64, tag = "12")]
    pub reason: u64,
    #[prost(string, tag = "13")]
    pub address: String,
    #[prost(string, tag = "14")]
    pub previous_address: String,
}

#[derive(Message)]
pub struct Change {
    #[prost(uint64, tag = "1")]
    pub action: u64,
    /// A creation and a deletion have one each. The others have the old value and the new.
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<Packed>,
}

#[derive(Message)]
pub struct Packed {
    #[prost(bytes = "bytes", tag = "1")]
    pub msgpack: Bytes,
}

#[derive(Message)]
pub struct Path {
    #[prost(message, repeated, tag = "1")]
    pub steps: Vec<PathStep>,
}

#[derive(Message)]
pub struct PathStep {
    /// Absent where the step is a key, which is a value.
    #[prost(string, optional, tag = "1")]
    pub attribute: Option<String>,
}
