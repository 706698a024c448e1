"""The evaluators of the revocation track."""
