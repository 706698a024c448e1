"""The use cases of `ace acs`."""
