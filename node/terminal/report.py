"""What a command hands back, and the one place where it is printed."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

EXIT_ERROR = 1
EXIT_FAILED_CHECK = 2
VERDICT_EXIT_CODES = {"SAME": 0, "DIFF": 2, "UNDETERMINED": 3}

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Report:
    data: Mapping[str, object]
    """For `--json`, with camelCase keys."""
    lines: Sequence[str]
    """For a person."""
    exit_code: int = 0

    def followed_by(self, other: "Report") -> "Report":
        lines = [*self.lines, "", *other.lines]
        return Report({**self.data, **other.data}, lines, self.exit_code or other.exit_code)

    def show(self, as_json: bool) -> None:
        text = json.dumps(self.data) if as_json else "\n".join(map(printable, self.lines))
        print(text, flush=True)


def note(message: str) -> None:
    """Tell the user something on standard error, which leaves `--json` output whole."""
    print(printable(message), file=sys.stderr, flush=True)


def printable(line: str) -> str:
    """Others' text can neither drive the terminal nor forge a line of ours."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], line)


def table(rows: Iterable[Sequence[object]], indent: str = "  ") -> list[str]:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = (map(str.ljust, row, widths) for row in cells)
    return [indent + "  ".join(row).rstrip() for row in padded]
