"""What a correct marketplace agent would say and do, from the case alone."""
