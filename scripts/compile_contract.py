"""Compile the registry into the artefact that the wheel ships: python -m scripts.compile_contract

Other bytecode means another address on every chain, which leaves all earlier records behind.
"""

import json
from pathlib import Path
from typing import Any

import vyper

CONTRACTS = Path(__file__).resolve().parents[1] / "contracts"


def compile_contract(source: Path) -> dict[str, Any]:
    # The metadata holds a hash of the source, so editing a comment would move the address.
    compiled = vyper.compile_code(
        source.read_text(encoding="utf-8"),
        output_formats=["abi", "bytecode", "bytecode_runtime"],
        no_bytecode_metadata=True,
    )
    return {
        "compiler": f"vyper {vyper.__version__}",
        "abi": compiled["abi"],
        "creationCode": compiled["bytecode"],
        "runtimeCode": compiled["bytecode_runtime"],
    }


if __name__ == "__main__":
    artefact = compile_contract(CONTRACTS / "registry.vy")
    (CONTRACTS / "registry.json").write_text(json.dumps(artefact, indent=1) + "\n")
