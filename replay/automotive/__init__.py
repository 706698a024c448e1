"""Judges a marketplace agent against its trusted data. No free text is parsed."""
