"""Drives a marketplace agent, owns the tools that it can reach, and judges nothing."""
