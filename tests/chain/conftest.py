from tests.support.chains import chain, provider, proxied  # noqa: F401
