"""Seeded ACS scenarios. The oracle adds what is expected of them."""
