//! tfshim under the name `tfenv`.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::env::Env;

pub fn main(_env: Env, _args: Vec<OsString>) -> ExitCode {
    ExitCode::FAILURE
}
