"""The calls track: the user's own application, tested or seen in production."""
