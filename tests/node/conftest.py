from tests.support.chains import chain, provider  # noqa: F401
