"""The revocation track's protocol, adapters and reference runtime."""
