"""Turning a lock into code that can run, or refusing: shared by every track."""
