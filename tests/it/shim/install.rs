//! `install.sh`, from an unpacked release and from a URL, and Homebrew. `.ci/packages` covers the builds.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::support::http::{self, Server};
use crate::support::parts::TF_1_15;
use crate::support::project::{APPLY, SLOW};
use crate::support::{Run, Sandbox, TFSHIM};

fn unpacked(main_tf: &str) -> Sandbox {
    let mut sandbox = Sandbox::project(TF_1_15, main_tf);
    let path = sandbox.var("PATH").split_once(':').unwrap().1.to_owned();
    sandbox.set("PATH", path);
    sandbox.write("../archive/share/man/man1/tfshim.1", "manual");
    sandbox.write("../archive/install.sh", include_str!("../../../install.sh"));
    std::fs::create_dir(sandbox.root.join("archive/bin")).unwrap();
    sandbox.command("cp").args([TFSHIM, "../archive/bin/tfshim"]).run().ok();
    sandbox
}

fn install(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command("sh");
    command.arg("../archive/install.sh").args(shlex::split(line).unwrap());
    command
}

fn login(sandbox: &Sandbox, line: &str) -> Command {
    sandbox.bash(&format!(". ~/.profile; {line}"))
}

#[test]
fn install_repeat_upgrade_during_an_apply_and_uninstall() {
    let sandbox = unpacked(SLOW);
    install(&sandbox, "").run().ok().prints(".local/bin/tfshim");
    let mut job = sandbox.start_slow(login(&sandbox, &format!("terraform {APPLY}")));
    // Another build: the same program with one more byte at its end.
    sandbox.bash("echo >> ../archive/bin/tfshim").run().ok();
    install(&sandbox, "").run().ok();
    sandbox.write("go", "");
    job.wait().ok().silent().prints("2 added");
    assert_eq!(sandbox.read(sandbox.home.join(".bashrc")).matches(">>> tfshim").count(), 1);
    assert!(sandbox.home.join(".local/share/man/man1/tfshim.1").exists());

    install(&sandbox, "--uninstall")
        .run()
        .ok()
        .prints("state backups (1 snapshot) are kept in")
        .prints("tfshim/backups")
        .prints("The key that opens the backups is kept in");
    let left = sandbox.bash("cd ~; find . ! -type d ! -path './.terraform.d/*' ! -path './.local/s*/tfshim/*'").run();
    assert_eq!(left.ok().stdout, "");
    assert_eq!(sandbox.snapshot("latest"), sandbox.read("terraform.tfstate"));
}

#[test]
fn it_overwrites_nothing_that_it_did_not_write() {
    let sandbox = unpacked("");
    let options = "--prefix 'my prefix' --no-modify-path";
    let theirs = ["bin/tfshim", "bin/terraform", "share/man/man1/tfshim.1"]
        .map(|path| sandbox.write(format!("my prefix/{path}"), "theirs"));
    install(&sandbox, options).run().exits(1).says("was not written by this script");
    install(&sandbox, &format!("{options} --uninstall")).run().exits(1);
    assert_eq!(sandbox.read(&theirs[0]), "theirs");

    std::fs::remove_file(&theirs[0]).unwrap();
    install(&sandbox, options).run().ok();
    sandbox.command(sandbox.data().join("shims/terraform")).arg("version").run().ok().prints("v1.15.5");
    assert!(!sandbox.home.join(".bashrc").exists());
    install(&sandbox, &format!("{options} --uninstall")).run().ok();
    assert!(!theirs[0].exists() && theirs[1..].iter().all(|path| sandbox.read(path) == "theirs"));
    install(&sandbox, "--prefix").run().exits(2);
}

#[test]
fn piped_into_a_shell_it_installs_nothing_from_the_current_directory() {
    let sandbox = unpacked("");
    sandbox.bash("cd ../archive && sh < install.sh").run().exits(1).says("--from URL");
    assert!(!sandbox.home.join(".local/bin/tfshim").exists());
}

const TARGETS: [&str; 4] =
    ["aarch64-apple-darwin", "x86_64-apple-darwin", "aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"];

fn own_archive() -> String {
    let system = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-gnu" };
    format!("tfshim-9.0.0-{}-{system}.tar.gz", std::env::consts::ARCH)
}

/// Fills `../site` as a release does. This machine's archive holds `program`; the others hold their target's name.
fn publish(sandbox: &Sandbox, program: &str) {
    for target in TARGETS {
        sandbox.write(format!("../site/tfshim-9.0.0-{target}.tar.gz"), target);
    }
    let archive = own_archive();
    let top = archive.strip_suffix(".tar.gz").unwrap();
    sandbox.script(format!("../{top}/bin/tfshim"), program);
    sandbox.write(format!("../{top}/share/man/man1/tfshim.1"), "manual");
    sandbox.write(format!("../{top}/install.sh"), include_str!("../../../install.sh"));
    sandbox.command("tar").args(["-C", "..", "-czf", &format!("../site/{archive}"), top]).run().ok();
    let line = |target| {
        let name = format!("tfshim-9.0.0-{target}.tar.gz");
        format!("{}  {name}\n", sha256(&std::fs::read(sandbox.root.join("site").join(&name)).unwrap()))
    };
    sandbox.write("../site/SHA256SUMS", TARGETS.map(line).concat());
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A user with only `install.sh`, and a published release that starts the binary under test.
fn downloader() -> (Sandbox, Server) {
    let mut sandbox = Sandbox::new(TF_1_15);
    let path = sandbox.var("PATH").split_once(':').unwrap().1.to_owned();
    sandbox.set("PATH", path);
    sandbox.write("../archive/install.sh", include_str!("../../../install.sh"));
    publish(&sandbox, &format!("exec {} \"$@\"", shlex::try_quote(TFSHIM).unwrap()));
    let site = sandbox.root.join("site");
    let server = Server::start(move |request| match std::fs::read(site.join(&request.url()[1..])) {
        Ok(bytes) => http::reply(request, 200, bytes),
        Err(_) => http::reply(request, 404, "no such file"),
    });
    (sandbox, server)
}

#[test]
fn an_install_through_a_pipe_leaves_a_way_to_uninstall() {
    let (sandbox, server) = downloader();
    let piped = format!("sh -s -- --from {} --prefix 'my prefix' <../archive/install.sh", server.url());
    let said = sandbox.bash(&piped).run().ok().stdout;
    let uninstaller = said.lines().find_map(|line| line.strip_prefix("To remove it again, run ")).unwrap();
    sandbox.command(uninstaller).run().ok().prints("Removed");
    assert_eq!(sandbox.bash("find 'my prefix' ! -type d").run().ok().stdout, "");
}

/// Every file and link in HOME and TMPDIR, with the files' checksums.
fn footprint(sandbox: &Sandbox) -> String {
    sandbox.bash("find ~ $TMPDIR ! -name script \\( -type f -exec cksum {} + -o -print \\) | sort").run().ok().stdout
}

#[test]
fn a_release_installs_from_a_url() {
    let (sandbox, server) = downloader();
    let url = server.url();
    sandbox.bash(&format!("cat ../archive/install.sh | sh -s -- --from {url}/")).run().ok().prints("Installed");
    login(&sandbox, "terraform version").run().ok().prints("v1.15.5");
    assert_eq!(sandbox.read(sandbox.home.join(".local/share/man/man1/tfshim.1")), "manual");
    assert!(!footprint(&sandbox).contains("tfshim-install."));

    // As Windows saves it, and with an older release beside this one.
    let sums = sandbox.read("../site/SHA256SUMS");
    let sums = format!("\u{feff}{sums}{}", sums.replace("9.0.0", "8.0.0")).replace('\n', "\r\n").replace("  ", " *");
    sandbox.write("../site/SHA256SUMS", sums);
    let exact = format!("--from {url}/{}", own_archive());
    install(&sandbox, &format!("--from={url}")).run().exits(1).says("several releases").says(&exact);
    install(&sandbox, &exact).run().ok();
    install(&sandbox, &format!("--from file://{}/site/{}", sandbox.root.display(), own_archive())).run().ok();

    install(&sandbox, "--uninstall").run().ok();
    assert!(!sandbox.home.join(".local/bin/tfshim").exists());
}

#[test]
fn a_bad_download_changes_nothing() {
    let (sandbox, server) = downloader();
    let from = format!("--from {}", server.url());
    install(&sandbox, &from).run().ok();
    let before = footprint(&sandbox);
    let refused = |line: &str, cause: &str| {
        install(&sandbox, line).run().exits(1).says(cause).says("Nothing was changed");
        assert_eq!(footprint(&sandbox), before);
    };

    publish(&sandbox, "echo the next release");
    let archive = sandbox.root.join("site").join(own_archive());
    let whole = std::fs::read(&archive).unwrap();
    let mut corrupt = whole.clone();
    // In gzip's time stamp, so that it still unpacks and only the checksum can tell.
    corrupt[4] ^= 1;
    sandbox.write(&archive, corrupt);
    refused(&from, "does not match its checksum");
    sandbox.write(&archive, &whole[..whole.len() / 2]);
    refused(&from, "does not match its checksum");
    let cutting = serve_half(sandbox.read("../site/SHA256SUMS"), whole);
    refused(&format!("--from {cutting}"), &format!("cannot download {cutting}/{}", own_archive()));
    refused(&format!("{from}/elsewhere"), "cannot download");

    publish(&sandbox, "exit 126");
    refused(&from, "does not run on this machine");
    sandbox.write(&archive, "<html>");
    sandbox.write("../site/SHA256SUMS", format!("{}  {}\n", sha256(b"<html>"), own_archive()));
    refused(&from, "is not a tfshim release");
    sandbox.write("../site/SHA256SUMS", "<html>Sign in</html>");
    refused(&from, &format!("lists no {}", own_archive().replace("9.0.0", "VERSION")));
}

/// Answers two requests: the checksums whole, and then the archive with the connection closed half way.
fn serve_half(sums: String, archive: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (promised, body) in [(sums.len(), sums.as_bytes()), (archive.len(), &archive[..archive.len() / 2])] {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {promised}\r\n\r\n").unwrap();
            stream.write_all(body).unwrap();
        }
    });
    url
}

#[test]
fn an_unsafe_address_or_a_cut_script_installs_nothing() {
    let (sandbox, server) = downloader();
    let before = footprint(&sandbox);
    install(&sandbox, "--from http://releases.invalid/v1").run().exits(1).says("https://");
    let with_password = server.url().replace("//", "//me:hunter2@");
    install(&sandbox, &format!("--from {with_password}")).run().exits(1).says(".netrc").never("hunter2");
    install(&sandbox, &format!("--from {}?token=hunter2", server.url())).run().exits(1).never("hunter2");
    install(&sandbox, "--from").run().exits(2);

    sandbox.write("Cargo.toml", "[package]\nname = \"another\"\n");
    sandbox.bash("sh < ../archive/install.sh").run().exits(1).says("--from URL");

    let script = sandbox.read("../archive/install.sh");
    for length in (0..script.trim_end().len()).rev().step_by(199) {
        sandbox.write("../archive/install.sh", &script[..length]);
        install(&sandbox, &format!("--from {}", server.url())).run();
    }
    assert_eq!(footprint(&sandbox), before);
}

#[test]
fn the_formula_names_each_archive_with_its_checksum() {
    let sandbox = Sandbox::empty();
    let formula = |url: &str| {
        let mut command = sandbox.command(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/formula.sh"));
        command.args(["https://example.invalid", url, "../site"]).run()
    };
    let url = "https://example.invalid/v9";
    formula(url).exits(1).says("holds no release archive");

    publish(&sandbox, "");
    let block = |processor: &str, target: &str| {
        let name = format!("tfshim-9.0.0-{target}.tar.gz");
        let sum = sha256(&std::fs::read(sandbox.root.join("site").join(&name)).unwrap());
        format!("    {processor} do\n      url \"{url}/{name}\"\n      sha256 \"{sum}\"\n    end\n")
    };
    let ran = formula(&format!("{url}/")).ok().prints("version \"9.0.0\"").never("warning");
    ran.prints(&format!("on_macos do\n{}{}", block("on_arm", TARGETS[0]), block("on_intel", TARGETS[1])))
        .prints(&format!("on_linux do\n{}{}", block("on_arm", TARGETS[2]), block("on_intel", TARGETS[3])));

    formula("https://example.invalid/#{exit}").exits(1).says("not a plain");
    std::fs::rename(
        sandbox.root.join("site/tfshim-9.0.0-x86_64-apple-darwin.tar.gz"),
        sandbox.root.join("site/tfshim-8.0.0-x86_64-apple-darwin.tar.gz"),
    )
    .unwrap();
    formula(url).exits(1).says("keep one release");
}

#[test]
fn the_links_outlive_a_homebrew_upgrade() {
    let sandbox = Sandbox::new(TF_1_15);
    let pour = |version: &str| {
        let keg = format!("Cellar/tfshim/{version}");
        let script = format!("rm -rf Cellar; mkdir -p {keg}/bin opt; cp \"$0\" {keg}/bin; ln -sfn ../{keg} opt/tfshim");
        sandbox.bash(&script).arg(TFSHIM).run().ok();
    };
    pour("1.0.0");
    sandbox.command(sandbox.project.join("opt/tfshim/bin/tfshim")).args(["setup", "--no-modify-path"]).run().ok();
    pour("1.1.0");
    sandbox.command(sandbox.data().join("shims/terraform")).arg("version").run().ok().prints("v1.15.5");
}
