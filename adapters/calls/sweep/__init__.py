"""Revokes at every point at which a user's application can be interrupted. It judges nothing.

`plan` chooses the points and `trial` runs one. `turns` lets one part of the application move at a
time; `loop` and `threads` bring its callbacks and its threads under that rule.
"""
