"""Find out which model answers behind an endpoint, with evidence that anyone can recompute.

    async with OpenAIChatEndpoint(base_url=url, api_key=key) as endpoint:
        result = await audit_endpoint(endpoint=endpoint, reference=await load_reference(source))
    print(result.evaluation.verdict)

The names here are the public interface; the modules behind them may change.
"""

import lazy_loader

# Each name is imported on first use, from the module that __init__.pyi gives for it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
