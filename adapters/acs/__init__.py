"""ACS adapter protocol v1, and a reference guard with an adapter for it."""
