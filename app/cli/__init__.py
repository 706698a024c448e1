"""The `ace` command: a thin layer over the use cases."""
