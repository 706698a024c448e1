"""The built-in recogniser, and the protocol for any other."""
