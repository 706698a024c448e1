"""The formats of the ACS runtime-control track."""
