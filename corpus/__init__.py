"""Designed cases, seeded generators and their golden digests."""
