"""Self-contained HTML pages: one run, two runs side by side, and a grid of many."""
