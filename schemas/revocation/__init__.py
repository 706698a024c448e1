"""The formats of the revocation track: cases, observations, locks, profiles and reports."""
