"""What one reply to a batch of questions shows."""

from dataclasses import dataclass

from kbf.answers.reader import read_answers
from kbf.asking.asker import Reply

# More than a greeting and a sign-off is a model reasoning aloud.
MAX_PROSE_CHARACTERS = 500


@dataclass(frozen=True)
class BatchReply:
    reply: Reply
    answers: list[float | None]
    thinking: bool

    @property
    def answered(self) -> int:
        return len(self.answers) - self.answers.count(None)


def read_reply(reply: Reply) -> BatchReply:
    completion, questions = reply.completion, reply.prompt.questions
    if completion is None:
        return BatchReply(reply, [None] * len(questions), thinking=False)
    reading = read_answers(completion.text, questions, cut_off=reply.cut_off)
    ate_the_cap = reply.reached_cap and not completion.text.strip()
    thinking = completion.thinking or ate_the_cap or reading.prose > MAX_PROSE_CHARACTERS
    return BatchReply(reply, reading.answers, thinking)
