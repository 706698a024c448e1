"""The formats of the external-actions track."""
