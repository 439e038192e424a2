"""Every failure that normal use can raise, grouped by cause. Anything else is a bug."""


class KbfError(Exception):
    """A failure whose message is fit to show to the user and holds no secret."""


class InputError(KbfError):
    """An argument or setting cannot be used as given."""


class InvalidDataError(KbfError):
    """The data arrived and is wrong: malformed, edited or past a stated limit."""


class InvalidEvidenceError(InvalidDataError):
    """Evidence failed one of its named checks."""


class UnavailableError(KbfError):
    """The data did not arrive. Trying later may work, and nobody is to blame yet."""


class EndpointError(KbfError):
    """A model endpoint gave nothing to judge."""


class BudgetError(KbfError):
    """A spending ceiling was reached, or cannot be enforced."""
