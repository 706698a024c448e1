"""The formats of the agent-recognition gate."""
