"""Run the product on real small models, served on this machine.

    uv run python -m scripts.real_models [path] [companions] [protocols] [pairs]

path       build a reference, audit an honest and a substituting endpoint, publish both to Kubo
           and anvil, and find and verify them from a second home (the default)
companions publish and verify a health report and two behaviour reports
protocols  audit through each of the three APIs on Ollama and llama.cpp
pairs      audit each model against the 360M and 1.7B references, by both rules (over an hour)

References and evidence are kept in .models/runs, and a run goes on from what is there.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from scripts.local_models import serving_llama_cpp, serving_ollama
from scripts.services import running_anvil, running_kubo

RUNS = Path(__file__).resolve().parents[1] / ".models" / "runs"
CANDIDATES = Path(__file__).with_name("candidates.csv")
SMALL, MEDIUM, LARGE = (f"smollm2-{size}:q8_0" for size in ("135m", "360m", "1.7b"))
CONTRASTS = {MEDIUM: [], LARGE: [MEDIUM, SMALL]}
SUBSTITUTES = {
    MEDIUM: [SMALL, "smollm2-360m:q4_K_M", LARGE],
    LARGE: [SMALL, MEDIUM, "smollm2-1.7b:q4_K_M"],
}
# Each server answers on one thread, so more requests at once would only wait.
TRIES = 3
PATIENT = ("--concurrency", "1", "--timeout", "900")


def kbf(*arguments: object, **settings: object) -> Any:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("KBF_", "VERIFY_"))}
    settings = {"KBF_HOME": RUNS / "home", "KBF_IPFS_GATEWAYS": "", **settings}
    done = subprocess.run(
        [sys.executable, "-m", "node", *map(str, arguments), "--json"],
        env=environment | {name: str(value) for name, value in settings.items()},
        stdout=subprocess.PIPE,
    )
    if done.returncode == 1:
        sys.exit(f"kbf {arguments[0]} failed")
    return json.loads(done.stdout)


def reference_of(model: str) -> Path:
    path = RUNS / f"{model.partition(':')[0]}.reference.json"
    if not path.exists():
        contrasts = [part for name in CONTRASTS[model] for part in ("--contrast", name)]
        with serving_ollama([model, *CONTRASTS[model]]) as url:
            source = ("--base-url", url, "--model", model, "--label", "ollama", *PATIENT)
            kbf(
                "reference", "build", *source, *contrasts, "--candidates", CANDIDATES, "--out", path
            )
    return path


def audit(url: str, reference: Path, *more: object, **settings: object) -> Any:
    return kbf("audit", "--base-url", url, "--reference", reference, *PATIENT, *more, **settings)


def decided(title: str, url: str, reference: Path, *more: object, **settings: object) -> Any:
    """A small reference may leave an audit UNDETERMINED. Every try is printed."""
    for _ in range(TRIES):
        result = audit(url, reference, *more, **settings)
        stats = result["stats"]
        counts = f"{stats['targetHamming']}/{stats['targetTotal']} mismatches"
        print(f"{title}: {result['verdict']}, {counts}, {result['requests']} requests", flush=True)
        if result["verdict"] != "UNDETERMINED":
            break
    return result


@contextmanager
def two_homes() -> Iterator[tuple[dict[str, object], dict[str, object]]]:
    """The settings of a publisher and of a reader, on a fresh anvil and Kubo."""
    with (
        TemporaryDirectory() as folder,
        running_anvil() as anvil,
        running_kubo(Path(folder, "kubo")) as kubo,
    ):
        first: dict[str, object] = {
            "KBF_HOME": Path(folder, "first"),
            "KBF_RPC_URL": anvil.url,
            "KBF_PRIVATE_KEY": anvil.keys[0],
            "KBF_KUBO_API": kubo.api_url,
        }
        second: dict[str, object] = {
            "KBF_HOME": Path(folder, "second"),
            "KBF_RPC_URL": anvil.url,
            "KBF_IPFS_GATEWAYS": kubo.gateway_url,
        }
        kbf("deploy", **first)
        yield first, second


def published_as(name: str) -> tuple[object, ...]:
    return "--label", name, "--publish", "--force", "--out", RUNS / f"{name}.json"


def whole_path() -> bool:
    reference = reference_of(MEDIUM)
    with two_homes() as (first, second):
        for label, served in (("honest", MEDIUM), ("substituting", SMALL)):
            with serving_ollama({MEDIUM: served}) as url:
                title = f"{served} sold as {MEDIUM}"
                result = decided(title, url, reference, *published_as(label), **first)
        found = kbf("latest", MEDIUM, "--auditor", result["auditor"], **second)["audits"]
        verified = kbf("verify", *(each["cid"] for each in found), **second)
    for each in found:
        print(f"a second home finds {each['verdict']} for {each['endpoint']}: {each['status']}")
    verdicts = [each["verdict"] for each in found if each["verdict"] != "UNDETERMINED"]
    return bool(verified["ok"]) and verdicts == ["DIFF", "SAME"]


def companions() -> bool:
    with two_homes() as (first, second), serving_ollama([MEDIUM, SMALL]) as url:
        health = kbf(
            "health", "--base-url", url, "--model", MEDIUM, *published_as("health"), **first
        )
        baseline, cids = RUNS / "baseline.json", [health["cid"]]
        official = (
            "--official-url",
            url,
            "--official-label",
            "ollama",
            "--save-baseline",
            baseline,
        )
        for model, against in ((MEDIUM, official), (SMALL, ("--baseline", baseline))):
            target = ("--base-url", url, "--model", model, *PATIENT, *published_as("behaviour"))
            cids.append(kbf("behaviour", *target, *against, **first)["cid"])
        verified = kbf("verify", *cids, **second)
    for each in verified["results"]:
        print(f"{each['kind']} of {each['target']['model']}: {each['summary']}")
    return bool(verified["ok"])


def protocols() -> bool:
    reference, as_expected = reference_of(MEDIUM), True
    for served, due in ((MEDIUM, "SAME"), (SMALL, "DIFF")):
        servers = {
            "Ollama": serving_ollama({MEDIUM: served}),
            "llama.cpp": serving_llama_cpp(served),
        }
        for name, server in servers.items():
            with server as url:
                for protocol in ("openai", "anthropic", "responses"):
                    title = f"{served} on {name} by {protocol}"
                    result = decided(title, url, reference, "--protocol", protocol)
                    verified = kbf("verify", result["file"])["ok"]
                    as_expected &= verified and result["verdict"] == due
    return as_expected


def pairs(repeats: int) -> bool:
    print("| Reference | Served | Rule | Verdicts | Mismatches | Requests | Cost |")
    print("|---|---|---|---|---|---|---|")
    for model, substitutes in SUBSTITUTES.items():
        reference = reference_of(model)
        for served in (model, *substitutes):
            with serving_ollama({model: served}) as url:
                for rule in ("sequential", "fixed"):
                    names = [f"{model} {served} {rule} {run}" for run in range(repeats)]
                    results = [_kept_audit(name, url, reference, rule) for name in names]
                    print(f"| {model} | {served} | {rule} | {_cells(results)} |", flush=True)
    return True


def _kept_audit(name: str, url: str, reference: Path, rule: str) -> Any:
    path = RUNS / "pairs" / f"{name.replace(':', '-')}.json"
    if not path.exists():
        # Discovery is left out on both sides.
        result = audit(url, reference, "--rule", rule, "--no-discover-thinking")
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def _cells(results: list[Any]) -> str:
    verdicts = Counter(result["verdict"] for result in results)
    wrong, scored = (
        sum(r["stats"][key] for r in results) for key in ("targetHamming", "targetTotal")
    )
    cost = mean(r["usage"]["promptTokens"] + 4 * r["usage"]["completionTokens"] for r in results)
    return (
        f"{', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}"
        f" | {wrong / scored:.0%} | {mean(r['requests'] for r in results):.1f} | {cost:,.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["path"])
    parser.add_argument("--repeats", type=int, default=2, help="audits of each pair by each rule")
    options = parser.parse_args()
    parts: dict[str, Callable[[], bool]] = {
        "path": whole_path,
        "companions": companions,
        "protocols": protocols,
        "pairs": lambda: pairs(options.repeats),
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    (RUNS / "pairs").mkdir(parents=True, exist_ok=True)
    outcomes = [parts[name]() for name in options.parts]
    sys.exit(0 if all(outcomes) else "a verdict was not the expected one")


if __name__ == "__main__":
    main()
