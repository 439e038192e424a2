"""Content addressing: naming bytes, fetching them from anyone, and pinning them."""
