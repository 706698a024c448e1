"""`ace revocation` and its verbs."""
