"""Pin the bytes of a new evaluator: python scripts/freeze.py [NAME SOURCE...]

With SOURCEs, small runs that pass, fail and are malformed, it first adds the archive NAME.zip,
signed by a key that is thrown away. NAME begins with the track's. Then it notes what each evaluator
makes of the frozen runs of its contracts, where that is not pinned yet. It changes no pin.
"""

import json
import shutil
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

from ace.app import api
from ace.app.runs.judge import judge
from ace.app.tracks.registry import track
from ace.ledger.archives import Archive

FROZEN = Path(__file__).parents[1] / "tests" / "frozen" / "evaluators"


def add_archive(name: str, sources: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, api.open_ledger() as ledger:
        api.keygen("ace.example/frozen", Path(folder, "k"))
        signer = api.read_signer(Path(folder, "k.key"))
        api.archive(ledger, sources, signer, FROZEN / f"{name}.zip")
        shutil.copy(Path(folder, "k.pub"), FROZEN / f"{name}.pub")


def pin_reports() -> None:
    later = json.loads((FROZEN / "later.json").read_bytes())
    keys = [key for path in FROZEN.glob("*.pub") for key in api.read_keys(path)]
    for path in sorted(FROZEN.glob("*.zip")):
        archive = Archive(path, keys)
        for digest, record in archive.records.items():
            stored = {report.evaluator for report in record.reports}
            for version in track(record.track).evaluators if stored else ():
                new = version.name not in stored and digest not in later.get(version.name, ())
                if new and record.contract in version.contracts:
                    report = judge(archive.kept(digest).stored, version.name, keep=False)
                    pins = later.setdefault(version.name, {})
                    pins[digest] = sha256(report.report_bytes).hexdigest()
    (FROZEN / "later.json").write_text(json.dumps(later, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        add_archive(sys.argv[1], sys.argv[2:])
    pin_reports()
