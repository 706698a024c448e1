"""The stage on which a guard is watched: its isolation, its recipients and its driver.

This package runs under the system's Python, because the unprivileged users may be unable to read
the one that ace was installed with. So it uses the standard library alone, and relative imports.
"""
