"""Data: signed archives of pinned runs, and the keys trusted for them."""
