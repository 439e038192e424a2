"""All that is written to a terminal: results, notes and progress."""
