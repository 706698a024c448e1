"""The built-in recognition corpora."""
