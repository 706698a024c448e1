"""The reference guard: what the ACS track expects of a guard, as working code.

Of ace it uses only canonical JSON, and it has no fault switches. Mutants are patches to a copy of
this folder, so a change here must keep the patches in `profiles/acs` applying.

Each stage stops at its first failure. Nothing suspends before the wait for a tool's result.
"""
