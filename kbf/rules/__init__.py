"""Stopping rules: which probes to ask next, and what their outcomes prove. No I/O."""
