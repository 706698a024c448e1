"""What a guard must do in an ACS scenario, derived from the declared policy alone."""
