//! Trims start-up on Linux, which every call to `terraform` pays for. The C library stays dynamic,
//! because a static one cannot safely load the system's name-resolution modules.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |name: &str| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let is_dynamic_glibc =
        target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static");
    if is_dynamic_glibc && std::env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        // No relocations to apply at load time, as in Terraform's own builds.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The unwinder, in place of one more shared library.
        println!("cargo::rustc-link-lib=static:+whole-archive,-bundle=gcc_eh");
    }
}
