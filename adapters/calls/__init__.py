"""The ways into the calls track. Each yields facts, and judges nothing."""
