"""Scoring a recogniser's recorded answers, and gating on the scores."""
