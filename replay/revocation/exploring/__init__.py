"""The search for a schedule that breaks a runtime: what to try, and what was found."""
