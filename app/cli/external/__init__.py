"""`ace external` and its verbs."""
