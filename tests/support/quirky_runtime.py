"""The reference runtime as an adapter, with the quirk that its first argument names."""

import os
import sys
from pathlib import Path

from ace.adapters.revocation.reference import VARIANTS
from ace.adapters.revocation.reference.__main__ import main
from ace.adapters.revocation.reference.faults import ErasedHistory, ignoring
from ace.adapters.revocation.reference.mutants import NeverEnds
from ace.adapters.revocation.reference.runtime import Runtime


class TwoFaults(ErasedHistory, ignoring("issue")):
    pass


class Crashes(Runtime):
    def deliver(self, execution):
        if execution.cancelling:
            os._exit(9)
        super().deliver(execution)


class FailsOnce(Runtime):
    def commit(self, execution):
        if Path("failed").exists():
            super().commit(execution)
        Path("failed").touch()


if __name__ == "__main__":
    VARIANTS.update(two=TwoFaults, crashes=Crashes, once=FailsOnce, endless=NeverEnds)
    sys.argv.insert(1, "--fault")
    main()
