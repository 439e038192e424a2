"""The product as a user installs it: outside the checkout, with no development tools."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def run(*command, folder):
    environment = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "PYTHONPATH")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.timeout(900)
def test_the_demo_runs_from_a_built_wheel(tmp_path):
    uv = os.environ.get("UV") or shutil.which("uv")
    run(uv, "build", "--wheel", "--out-dir", tmp_path, ROOT, folder=tmp_path)
    run(uv, "venv", "--python", sys.executable, folder=tmp_path)
    run(uv, "pip", "install", *tmp_path.glob("*.whl"), folder=tmp_path)
    kbf = tmp_path / ".venv" / "bin" / "kbf"

    found = json.loads(run(kbf, "demo", "--once", "--json", folder=tmp_path))
    assert {each["standing"] for each in found["standings"]} == {"consistent", "different"}
    assert Path(json.loads(run(kbf, "node", "init", "--json", folder=tmp_path))["file"]).is_file()
