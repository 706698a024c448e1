"""Evaluators, gates and reports: verified events in, values out."""
