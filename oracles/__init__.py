"""Pure functions from a case to the behaviour that its contract expects."""
