"""The automotive track's use cases and its verbs under `ace auto`."""
