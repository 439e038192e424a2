"""Compare fingerprinting with one thread that only hashes the same cached files.

`python -m scripts.bench_weights FOLDER` exits 1 if a target is missed. Run it on an idle machine.
"""

import argparse
import hashlib
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from kbf.weights.checkpoint import checkpoint_tensors
from kbf.weights.fingerprint import fingerprint_weights

LEAST_SPEED_UP = 1.6
MOST_MEGABYTES = 200


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    files = {tensor.file for tensor in checkpoint_tensors(arguments.folder)}

    def one_thread() -> None:
        for path in files:
            with path.open("rb") as file:
                hashlib.file_digest(file, "sha256")

    # This first pass also fills the page cache.
    fingerprint = fingerprint_weights(arguments.folder)
    rounds = [
        (seconds(one_thread), seconds(lambda: fingerprint_weights(arguments.folder)))
        for _ in range(arguments.rounds)
    ]
    ratios = [baseline / ours for baseline, ours in rounds]
    speed_up = statistics.median(ratios)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"{fingerprint.tensors} tensors, {fingerprint.bytes / 1e6:,.0f} MB, {fingerprint.root}")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    for name, times in zip(("one thread", "fingerprint"), zip(*rounds, strict=True), strict=True):
        print(f"{name}: median {statistics.median(times):.2f} s")
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"speed-up: {speed_up:.2f}x ({spread}); the target is {LEAST_SPEED_UP}x on two cores")
    print(f"peak memory: {megabytes:.0f} MB; the target is under {MOST_MEGABYTES} MB")
    return int(speed_up < LEAST_SPEED_UP or megabytes >= MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
