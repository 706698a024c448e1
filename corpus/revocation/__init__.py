"""The revocation track's cases: designed ones, and ones drawn from a seed."""
