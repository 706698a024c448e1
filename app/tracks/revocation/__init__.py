"""The use cases of the revocation track."""
