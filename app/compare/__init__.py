"""One run against another, a baseline, another evaluator or another build."""
