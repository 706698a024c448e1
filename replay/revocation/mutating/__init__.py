"""The gate over faults that are planted in a pinned runtime."""
