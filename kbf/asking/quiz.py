"""Putting batches of questions to an endpoint with its thinking off, or as near as it allows."""

from collections.abc import Sequence
from typing import Literal

from kbf.asking.asker import Asker
from kbf.asking.discovery import DiscoveryAttempt, ThinkingDiscovery, discover
from kbf.asking.exchange import Procedure
from kbf.asking.prompts import Prompt, PromptStyle
from kbf.asking.reading import BatchReply, read_reply
from kbf.asking.switches import LADDERS, THINKING_TOKENS, Strategy, Switches
from kbf.endpoints.failures import REFUSALS


class Quiz:
    """Starts from `remembered` switches, else discovers some, else sends `suppression`."""

    def __init__(
        self,
        asker: Asker,
        style: PromptStyle,
        *,
        suppression: Strategy = "bare",
        discover_thinking: bool = True,
        remembered: Switches | None = None,
    ) -> None:
        self._asker = asker
        self._style = style
        usable = suppression in (*LADDERS[asker.target.protocol], "bare-expanded")
        self._suppression: Strategy = suppression if usable else "bare"
        self._may_discover = discover_thinking
        self._attempts: list[DiscoveryAttempt] = []
        self._method: Literal["discovered", "remembered", "reference"] = "reference"
        if remembered and discover_thinking:
            asker.switches, self._method = remembered, "remembered"
        else:
            self._use_suppression()

    @property
    def discovery(self) -> ThinkingDiscovery:
        switches = self._asker.switches
        return ThinkingDiscovery(
            method=self._method,
            strategy=switches.strategy,
            max_tokens=switches.thinking_tokens,
            adjustments=switches.adjustments,
            attempts=self._attempts,
        )

    def prepare(self) -> Procedure[None]:
        if self._may_discover and self._method != "remembered":
            yield from self._discover()

    def ask(self, prompts: Sequence[Prompt]) -> Procedure[list[BatchReply | None]]:
        """The first usable reply to each prompt, or None for those that a halt left open."""
        yield from self.prepare()
        results: list[BatchReply | None] = [None] * len(prompts)
        unsettled = list(range(len(prompts)))
        while unsettled:
            replies = yield from self._asker.ask([prompts[number] for number in unsettled])
            read = {n: read_reply(r) for n, r in zip(unsettled, replies, strict=True) if r}
            unsettled = [n for n, result in read.items() if self._outdated(result)]
            if unsettled:
                self._asker.switches = Switches()
                yield from self._discover()
            elif unsettled := [n for n, result in read.items() if _starved(result)]:
                self._asker.switch(thinking_tokens=THINKING_TOKENS)
            for number in read.keys() - unsettled:
                results[number] = read[number]
        return results

    def _outdated(self, result: BatchReply) -> bool:
        """Whether the reply shows that the remembered switches have stopped working."""
        if self._method != "remembered":
            return False
        reply = result.reply
        if reply.completion is None:
            return reply.failure in (*REFUSALS, "server-error")
        if reply.switches.thinking_tokens:
            # A raised cap widens the allowance, so it must not outlast the thinking.
            return not result.thinking and bool(reply.completion.completion_tokens)
        return result.thinking

    def _discover(self) -> Procedure[None]:
        self._may_discover = False
        self._attempts = yield from discover(self._asker, self._style)
        last = self._attempts[-1].outcome if self._attempts else None
        if last == "accepted":
            self._method = "discovered"
        elif last == "few-answers":
            # These switches are at least taken, which the reference's may not be.
            self._method = "reference"
        else:
            self._use_suppression()

    def _use_suppression(self) -> None:
        self._method = "reference"
        cap = THINKING_TOKENS if self._suppression == "bare-expanded" else None
        self._asker.switch(strategy=self._suppression, thinking_tokens=cap)


def _starved(result: BatchReply) -> bool:
    """Whether thinking, which some models keep for hard questions, left no room for answers."""
    reply = result.reply
    return result.thinking and reply.reached_cap and not reply.switches.thinking_tokens
