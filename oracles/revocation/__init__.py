"""What each revocation contract expects of a case."""
