"""Find the real programs that tests and scripts run: by variable, on PATH, or installed here."""

import asyncio
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

INSTALLED = Path(__file__).resolve().parents[1] / ".programs"


def kubo_program() -> str:
    return _given("KBF_KUBO_PROGRAM", "ipfs") or str(conda_prefix("kubo==0.40.1") / "bin" / "ipfs")


def anvil_program() -> str:
    return _given("KBF_ANVIL_PROGRAM", "anvil") or _install_anvil()


def conda_prefix(spec: str) -> Path:
    """Install one conda-forge package, once, and return its prefix."""
    prefix = INSTALLED / spec.split("=")[0]
    with _lock(prefix):
        if not (prefix / "complete").exists():
            # The caller may be inside an event loop already.
            with ThreadPoolExecutor() as pool:
                pool.submit(asyncio.run, _install_from_conda(spec, prefix)).result()
            (prefix / "complete").touch()
    return prefix


def _given(variable: str, command: str) -> str | None:
    return os.environ.get(variable) or shutil.which(command)


def _lock(prefix: Path) -> FileLock:
    INSTALLED.mkdir(exist_ok=True)
    return FileLock(f"{prefix}.lock")


async def _install_from_conda(spec: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=prefix, show_progress=False)


def _install_anvil() -> str:
    prefix = INSTALLED / "anvil"
    binaries = "node_modules/@foundry-rs/anvil-*/bin/anvil"
    with _lock(prefix):
        if not any(prefix.glob(binaries)):
            path = os.environ["PATH"]
            if not shutil.which("npm"):
                path = f"{conda_prefix('nodejs=22') / 'bin'}{os.pathsep}{path}"
            package = "@foundry-rs/anvil@1.7.1"
            subprocess.run(
                ["npm", "install", "--prefix", str(prefix), "--ignore-scripts", package],
                env={**os.environ, "PATH": path},
                stdout=subprocess.DEVNULL,
                check=True,
            )
    return str(next(prefix.glob(binaries)))
