"""Reading the registry: its records, and whether their evidence bears them out."""
