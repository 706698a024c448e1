"""The adapter for the reference guard. Like any adapter, it reports and never judges."""

VERSION = "1"
COMMIT = "ace-reference-guard-1"
"""What the hello calls the commit of a guard that is not in a git checkout."""
