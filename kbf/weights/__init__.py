"""Which weights a folder holds, as one hash that sharding does not change."""
