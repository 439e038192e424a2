"""The ways in which models lay out their answers."""

from collections.abc import Callable

from kbf.simulator.calls import Habit, Line


def _layout(
    name: str, line: str, before: str = "", after: str = "", spell: Callable[[str], str] = str
) -> Habit:
    def write(lines: list[Line]) -> str:
        written = (
            line.format(
                n=number,
                label=label,
                question=question,
                answer=spell(answer),
                filled=question.replace("___", spell(answer)),
            )
            for number, (label, question, answer) in enumerate(lines, start=1)
        )
        return before + "\n".join(written) + after

    return Habit(name, layout=write)


def _formatted(spec: str) -> Callable[[str], str]:
    return lambda answer: format(int(answer), spec) if answer.isdigit() else answer


_TABLE_HEAD = "| # | Question | Answer |\n|---|---|---|\n"

LAYOUTS = (
    _layout("fenced", "{label} {answer}", "```text\n", "\n```"),
    _layout("table", "| {n} | {question} | {answer} |", _TABLE_HEAD),
    _layout("markdown", "- **{label}** **{answer}**", "## Answers\n\n"),
    _layout("chatty", "{label} {answer}", "Sure! Here you go:\n\n", "\n\nHope this helps."),
    _layout("echoes", "{label} {filled}."),
    _layout("units", "{label} about {answer} m"),
    _layout("thousands", "{label} {answer}", spell=_formatted(",")),
    _layout("exponents", "{label} {answer}", spell=_formatted(".6e")),
    _layout("chinese", "（{n}）约{answer}米。", "答案如下：\n"),
    _layout("crlf", "{label} {answer}\r"),
)
