"""Spreading work over processes or a cluster, and showing its progress."""
