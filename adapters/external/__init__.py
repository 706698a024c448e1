"""Guards, recipient doubles and the isolation around them."""
