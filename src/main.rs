#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use tfshim::env::Env;
use tfshim::terraform::Flavor;
use tfshim::{cli, process, recorder, shim, tfenv};

// SAFETY: with `no_main`, nothing else has this name. glibc gives the arguments to `std::env` by itself.
#[cfg(all(target_os = "linux", target_env = "gnu", not(test)))]
#[unsafe(export_name = "main")]
extern "C" fn start() -> std::ffi::c_int {
    process::start::without_runtime(main)
}

fn main() -> ExitCode {
    process::survive_file_size_limit();
    let mut args = std::env::args_os();
    let invoked_as = args.next().unwrap_or_default();
    let args: Vec<OsString> = args.collect();
    let env = Env::capture();
    match Path::new(&invoked_as).file_name().and_then(OsStr::to_str) {
        Some("terraform") => shim::main(Flavor::Terraform, env, args),
        Some("tofu") => shim::main(Flavor::Tofu, env, args),
        Some("tfenv") => match args.split_first() {
            Some((command, args)) if command == "exec" => shim::main(Flavor::Terraform, env, args.to_vec()),
            _ => tfenv::main(env, args),
        },
        _ => match args.split_first() {
            Some((command, args)) if command == process::scribe::COMMAND => recorder::scribe::main(args),
            _ => cli::main(env, args),
        },
    }
}
