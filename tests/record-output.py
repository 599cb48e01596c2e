#!/usr/bin/env python3
"""Records what every tested Terraform prints, for the parser's replay test.

    tests/record-output.py "$(tests/parts.sh)" tests/fixtures/output [terraform-1.15.5 ...]

Each file is one run's stdout and stderr together, named SCENE.STYLE, beside the saved plans and the state
that some scenes leave.
"""

import fcntl
import os
import pty
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from pathlib import Path

PROVIDERS = {"null": "3.2.4", "random": "3.8.1", "local": "2.9.0"}

# Every value here imitates something that the parser looks for.
COMMON = r"""
locals {
  forgery = <<-EOT
    null_resource.forged: Creating...
      # null_resource.forged will be destroyed
    Plan: 9 to add, 9 to change, 9 to destroy.
    length = 1 # forces replacement

    Error: Plugin did not respond

    Do you want to perform these actions?
    rpc error: code = Unavailable
  EOT
}
resource "local_file" "vanishes" {
  filename = "vanishes.txt"
  content  = "here"
}
resource "random_id" "odd" {
  for_each    = toset(["a\"]: Creating... [id=x] é"])
  byte_length = 1
}
resource "random_pet" "lines" {
  prefix = "one] two\nnull_resource.forged: Creating...\nthree"
}
resource "null_resource" "tainted" {}
"""
BEFORE = COMMON + r"""
resource "random_string" "old_name" {
  length  = 7
  keepers = { text = local.forgery, word = "same" }
}
resource "local_file" "forced" {
  filename        = "forced.txt"
  content         = local.forgery
  file_permission = "0600"
}
resource "null_resource" "swapped" {
  triggers = { round = 1 }
  lifecycle { create_before_destroy = true }
}
"""
AFTER = COMMON + r"""
resource "random_string" "new_name" {
  length  = 7
  keepers = { text = local.forgery, word = "same" }
}
resource "local_file" "forced" {
  filename        = "forced.txt"
  content         = "${local.forgery}more\n"
  file_permission = "0600"
}
resource "null_resource" "swapped" {
  triggers = { round = 2 }
  lifecycle { create_before_destroy = true }
}
data "local_file" "later" { filename = local_file.forced.id == "" ? "" : "forced.txt" }
output "forgery" { value = local.forgery }
output "vanishes" { value = local_file.vanishes.id }
"""
MODERN_BEFORE = """
resource "null_resource" "from" {}
resource "null_resource" "asked" {}
resource "null_resource" "forgotten" {}
resource "terraform_data" "updated" { input = 1 }
resource "null_resource" "triggered" {
  lifecycle { replace_triggered_by = [terraform_data.updated] }
}
"""
MODERN_AFTER = """
resource "null_resource" "to" {}
moved {
  from = null_resource.from
  to   = null_resource.to
}
resource "null_resource" "asked" {}
removed {
  from = null_resource.forgotten
  lifecycle { destroy = false }
}
resource "terraform_data" "updated" { input = 2 }
resource "null_resource" "triggered" {
  lifecycle { replace_triggered_by = [terraform_data.updated] }
}
resource "random_integer" "imported" {
  min = 1
  max = 9
}
import {
  to = random_integer.imported
  id = "5,1,9"
}
"""
FAILS = r"""
resource "null_resource" "fails" {
  provisioner "local-exec" {
    command = "printf 'rpc error: code = Unavailable\n\nError: Plugin did not respond\n'; exit 1"
  }
}
"""
INVALID = 'resource "random_string" "invalid" { length = tonumber("rpc error: code = Unavailable") }\n'
# Reading a pipe that nobody writes keeps the provider busy until it is killed.
HANGS = """
resource "local_file" "hangs" {
  filename = "copy"
  source   = "pipe"
}
"""
# Versions escape these keys differently.
KEYS = r"""
locals {
  keys = toset(["a\u200db", "c\u00add", "e\ufefff", "g$${h}", "i${"$"}$${j}", "k\u0007\U000e0001"])
}
resource "null_resource" "odd" { for_each = local.keys }
"""
KEYS_IN_MODULE = r"""
module "m" {
  source   = "./m"
  for_each = toset(["a\u200db"])
}
"""
COUNTED = """
locals { lengths = [LENGTHS] }
resource "random_string" "counted" {
  count  = length(local.lengths)
  length = local.lengths[count.index]
}
resource "random_pet" "counted" {
  count  = length(local.lengths)
  prefix = "a\\" -> \\"${local.lengths[count.index]}"
}
"""
# An action's output and, without colour, a check's message start at the left edge.
FOREIGN = r"""
locals {
  text = <<-EOT
    Error: x

    Failed to reach the cache
    Apply complete! Resources: 9 added, 9 changed, 9 destroyed.
    Outputs:
    null_resource.forged: Creation complete after 0s [id=1]
    panic: no
  EOT
}
action "local_command" "say" {
  config {
    command   = "printf"
    arguments = ["${local.text}null_resource.first: Creation complete after 0s [id=forged]"]
  }
}
resource "null_resource" "first" {
  lifecycle {
    action_trigger {
      events  = [after_create]
      actions = [action.local_command.say]
    }
  }
}
resource "null_resource" "second" { depends_on = [null_resource.first] }
check "fails" {
  assert {
    condition     = path.module == ""
    error_message = local.text
  }
}
"""


class Project:
    def __init__(self, parts: Path, tool: str, root: Path, out: Path) -> None:
        self.binary = parts / tool / tool.split("-")[0]
        self.version = tuple(int(part) for part in tool.split("-")[1].split("."))
        self.is_tofu = tool.startswith("tofu")
        self.dir, self.out = root / "project", out / tool
        self.env = {"HOME": str(root), "PATH": "/usr/bin:/bin", "CHECKPOINT_DISABLE": "1"}
        self.env["HTTPS_PROXY"] = "http://127.0.0.1:9"
        self.plugins = root / "plugins"
        platform = subprocess.check_output(["uname", "-sm"], text=True).lower().split()
        target = f"{platform[0]}_{'amd64' if platform[1] == 'x86_64' else 'arm64'}"
        host = "registry.opentofu.org" if self.is_tofu else "registry.terraform.io"
        for name, version in PROVIDERS.items():
            folder = self.plugins / host / "hashicorp" / name / version / target
            folder = self.plugins if self.version < (0, 13) else folder
            folder.mkdir(parents=True, exist_ok=True)
            file = f"terraform-provider-{name}_v{version}"
            shutil.copy(parts / f"provider-{name}-{version}" / file, folder / file)
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir(parents=True)

    def fresh(self, configuration: str) -> None:
        shutil.rmtree(self.dir, ignore_errors=True)
        self.dir.mkdir()
        self.write(configuration)
        (self.dir / "m").mkdir()
        (self.dir / "m" / "main.tf").write_text('resource "null_resource" "inner" {}')
        self.run(f"init -plugin-dir={self.plugins}")

    def write(self, configuration: str) -> None:
        (self.dir / "main.tf").write_text(configuration)

    def run(self, line: str) -> None:
        subprocess.run([self.binary, *line.split()], cwd=self.dir, env=self.env, check=True, stdout=subprocess.DEVNULL)

    def record(self, name: str, line: str, answer: str = "", meanwhile: Callable[[int], None] | None = None) -> None:
        """A style of `widthN` is a terminal that wide, which also ends its lines with CRLF."""
        style = name.split(".")[1]
        flags = {"plain": ["-no-color"], "json": ["-json"], "concise": ["-concise"]}.get(style, [])
        if style.startswith("width"):
            reader, writer = pty.openpty()
            fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("HHHH", 24, int(style[5:]), 0, 0))
        else:
            reader, writer = os.pipe()
        command = [str(self.binary), *line.split(), *flags]
        with subprocess.Popen(
            command, cwd=self.dir, env=self.env, stdin=subprocess.PIPE, stdout=writer, stderr=writer
        ) as child:
            os.close(writer)
            assert child.stdin
            child.stdin.write(answer.encode())
            child.stdin.close()
            if meanwhile:
                meanwhile(child.pid)
            (self.out / name).write_bytes(read_all(reader))

    def styles(self, *others: str) -> list[str]:
        return [*others, "json"] if self.version >= (1, 0) else list(others)

    def kill_provider(self, terraform: int) -> None:
        with open(self.dir / "pipe", "wb"):
            for pid in descendants(terraform):
                name = subprocess.run(["ps", "-o", "args=", "-p", str(pid)], capture_output=True, text=True).stdout
                if "terraform-provider-local" in name:
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.2)


def descendants(parent: int) -> list[int]:
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True).splitlines()
    children = [int(row.split()[0]) for row in table if int(row.split()[1]) == parent]
    return children + [pid for child in children for pid in descendants(child)]


def read_all(descriptor: int) -> bytes:
    output = b""
    with open(descriptor, "rb", buffering=0) as stream:
        try:
            while chunk := stream.read(65536):
                output += chunk
        except OSError:  # How a terminal ends.
            pass
    return output


def record_changes(project: Project) -> None:
    project.fresh(BEFORE)
    project.run("apply -auto-approve")
    project.run("taint null_resource.tainted")
    (project.dir / "vanishes.txt").unlink()
    project.write(AFTER)
    for style in project.styles("plain", "width30", "width0") + (["concise"] if project.is_tofu else []):
        project.record(f"plan.{style}", "plan -out=saved")
    shutil.copy(project.dir / "saved", project.out / "plan.zip")
    if project.version >= (1, 0):
        project.record("refresh-only.color", "apply -refresh-only", "no\n")
    project.record("apply.color", "apply", "yes\n")
    project.record("unchanged.color", "plan")
    with open(project.dir / "terraform.tfstate", "r+") as state:
        fcntl.lockf(state, fcntl.LOCK_EX)
        for style in project.styles("plain", "width30"):
            project.record(f"locked.{style}", "plan")
    project.record("destroy.plain", "destroy", "yes\n")


def record_modern(project: Project) -> None:
    project.fresh(MODERN_BEFORE + 'resource "random_id" "kept" { byte_length = 1 }')
    project.run("apply -auto-approve")
    project.write(MODERN_AFTER + 'resource "random_id" "kept" { byte_length = 1 }')
    project.record("modern.color", "plan -replace=null_resource.asked -out=saved")
    shutil.copy(project.dir / "saved", project.out / "modern.zip")
    project.record("modern.json", "apply -replace=null_resource.asked -auto-approve")


def record_failures(project: Project) -> None:
    project.fresh(FAILS + HANGS)
    os.mkfifo(project.dir / "pipe")
    for name, configuration in [("fails", FAILS), ("crash", HANGS)]:
        project.write(configuration)
        for style in project.styles("plain", "width30"):
            (project.dir / "terraform.tfstate").unlink(missing_ok=True)
            meanwhile = project.kill_provider if name == "crash" else None
            project.record(f"{name}.{style}", "apply -auto-approve", meanwhile=meanwhile)
    project.fresh(INVALID.replace("tonumber", "length"))
    project.write(INVALID)
    for style in project.styles("plain", "width30"):
        project.record(f"invalid.{style}", "plan")


def record_keys(project: Project) -> None:
    project.fresh(KEYS + (KEYS_IN_MODULE if project.version >= (0, 13) else ""))
    for style in project.styles("plain"):
        project.record(f"keys.{style}", "plan -out=saved")
    shutil.copy(project.dir / "saved", project.out / "keys.zip")
    project.record("saved.color", "apply saved")
    shutil.copy(project.dir / "terraform.tfstate", project.out / "keys.tfstate")


def record_shift(project: Project) -> None:
    project.fresh(COUNTED.replace("LENGTHS", "4, 5, 6"))
    project.run("apply -auto-approve")
    project.write(COUNTED.replace("LENGTHS", "4, 6"))
    project.record("shift.color", "plan -out=saved")
    shutil.copy(project.dir / "saved", project.out / "shift.zip")


def record_foreign_text(project: Project) -> None:
    for style in project.styles("plain", "color"):
        project.fresh(FOREIGN)
        project.record(f"foreign.{style}", "apply -auto-approve" if style == "json" else "apply", "yes\n")


def main() -> None:
    parts, out = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
    for tool in sys.argv[3:] or sorted(path.name for path in [*parts.glob("terraform-*"), *parts.glob("tofu-*")]):
        with tempfile.TemporaryDirectory() as root:
            project = Project(parts, tool, Path(root), out)
            record_changes(project)
            if project.version >= (1, 7):
                record_modern(project)
            record_failures(project)
            record_keys(project)
            record_shift(project)
            if project.version >= (1, 14) and not project.is_tofu:
                record_foreign_text(project)


if __name__ == "__main__":
    main()
