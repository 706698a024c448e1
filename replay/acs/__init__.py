"""Judging ACS runs, and mutation gates over them."""
