#!/usr/bin/env python3
"""Has a released tfshim fill a data directory, and keeps it as tests/fixtures/stores/NAME.

Usage: tests/record-store.py RELEASED_TFSHIM REAL_TERRAFORM NAME

The remote state is at http://state.test/, reached through a proxy, so that its name is the same in every test.
`said/` holds what that release printed about its own data, and `project/` the files that go with it.
"""

import http.server
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

ROOT: Path = Path("/tmp/tfshim-store")
BACKEND: str = """terraform {
  backend "http" {
    address = "http://state.test/prod"
  }
}
"""
MAIN: str = """variable "size" {}

resource "terraform_data" "many" {
  count = var.size
}

resource "terraform_data" "secret" {
  input = "planted-password"
}
"""
SLOW: str = """resource "terraform_data" "first" {}

resource "terraform_data" "slow" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" {
    command = "touch started; sleep 600"
  }
}
"""


class Backend(http.server.BaseHTTPRequestHandler):
    state: bytes = b""

    def do_GET(self) -> None:
        self.answer(200 if Backend.state else 404, Backend.state)

    def do_POST(self) -> None:
        Backend.state = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, b"")

    def answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def main(tfshim: Path, terraform: Path, target: Path) -> None:
    server = http.server.HTTPServer(("127.0.0.1", 0), Backend)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    shutil.rmtree(ROOT, ignore_errors=True)
    for name in ["shims", "real", "home", "project", "local"]:
        (ROOT / name).mkdir(parents=True)
    for link, program in [("shims/terraform", tfshim), ("shims/tfshim", tfshim), ("real/terraform", terraform)]:
        (ROOT / link).symlink_to(program)
    proxy = f"http://127.0.0.1:{server.server_port}"
    env = {
        "HOME": str(ROOT / "home"),
        "PATH": f"{ROOT}/shims:{ROOT}/real:/usr/bin:/bin",
        "CHECKPOINT_DISABLE": "1",
        "HTTP_PROXY": proxy,
        "HTTPS_PROXY": proxy,
    }
    project = ROOT / "project"

    def run(line: str, cwd: Path = project, check: bool = True) -> bytes:
        return subprocess.run(line.split(), cwd=cwd, env=env, check=check, stdout=subprocess.PIPE).stdout

    for names in ["a", "ab"]:
        (ROOT / "local/main.tf").write_text("".join(f'resource "terraform_data" "{name}" {{}}\n' for name in names))
        run("terraform apply -auto-approve", ROOT / "local")

    files = {"backend.tf": BACKEND, "main.tf": MAIN, ".tfshim.toml": "backups.keep_last = 77\n"}
    for name, text in (files | {"prod.tfvars": "size = 110\n", "staging.tfvars": "size = 1\n"}).items():
        (project / name).write_text(text)
    run("tfshim trust")
    run("terraform init")
    run("terraform apply -auto-approve -var-file=prod.tfvars")
    run("terraform state rm terraform_data.many[109]")
    (project / "slow.tf").write_text(SLOW)
    run("terraform plan -var-file=prod.tfvars -out=saved")
    run("tfshim guard accept saved")
    line = "terraform apply -auto-approve -var-file=prod.tfvars"
    apply = subprocess.Popen(line.split(), cwd=project, env=env, stdout=subprocess.PIPE, start_new_session=True)
    while not (project / "started").exists():
        time.sleep(0.1)
    # Long enough for the record to reach the disk.
    time.sleep(2)
    os.killpg(apply.pid, signal.SIGKILL)
    apply.communicate()
    (project / "started").unlink()

    # Before the questions, some of which tidy up.
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(ROOT / "home/.local/share/tfshim", target / "data", ignore=shutil.ignore_patterns("scratch", "probes", "modules"))
    shutil.copytree(project, target / "project", ignore=shutil.ignore_patterns(".terraform"))
    (target / "said").mkdir()
    (target / "said/state.json").write_bytes(Backend.state)
    for name, line in [("log", "log --all --json"), ("snapshots", "backup list --all --json"), ("previous", "backup show previous")]:
        (target / f"said/{name}.json").write_bytes(run(f"tfshim {line}"))
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute(), Path(__file__).absolute().parent / "fixtures/stores" / sys.argv[3])
