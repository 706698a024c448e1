"""Data: locks, capability profiles, thresholds, manifests and patches."""
