"""Keeping and proving runs: archive, verify, audit, forget."""
