"""The recognition track: its files, its recording and its verbs."""
