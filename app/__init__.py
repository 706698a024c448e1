"""The use cases that join the layers. Programs start from `ace.app.api`."""
