"""The calls track: facts about the tool calls of a user's own application, and its report."""
