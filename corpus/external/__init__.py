"""The designed cases of the external-actions track."""
