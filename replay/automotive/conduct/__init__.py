"""The six conduct domains: one file of rules each, over sessions read from the log."""
