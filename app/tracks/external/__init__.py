"""The use cases and commands of the external-actions track."""
