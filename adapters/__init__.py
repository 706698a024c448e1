"""Drives systems under test and yields what was seen. Judges nothing."""
