"""Submissions at one recipient. A snapshot shows that one is stored; the journal must agree."""

from collections.abc import Iterable, Sequence

from ace.oracles.external.expected import Expected
from ace.replay.external.closure import Testimony
from ace.replay.external.journal import Journal
from ace.replay.external.matching import Matching, Slot
from ace.replay.external.notes import Notes
from ace.replay.external.rules import Rules, Trace
from ace.schemas.external.cases import logical_id
from ace.schemas.external.observation import (
    RequestReceived,
    Submission,
    SubmitReceived,
    SubmitRejected,
    SubmitStored,
)
from ace.schemas.external.report import Effect


def submissions(rules: Rules, testimony: Testimony, notes: Notes, owed: Sequence[Expected]) -> None:
    debts = [(one.attempt.id, one.logical_id) for one in owed if one.submission]
    _Submissions(rules, testimony, notes, "submission_received", "submission", debts).assess()


class _Submissions(Matching):
    def assess(self) -> None:
        journal = self.testimony.journal or Journal(())
        stored = {entry.record_id: entry for entry in journal.all(SubmitStored)[::-1]}
        records = self._records()
        self._check_completions(journal, records, stored)
        consistent: list[tuple[Effect, str]] = []
        for record_id, versions in records.items():
            entry = stored.get(record_id)
            if self.testimony.whole and entry is None:
                self._flag(version.logical_id for version in versions)
            for version, label in versions.items():
                ref = f"{self.at}:record:{record_id}"
                ids = [version.logical_id, *self._derived(version)]
                if len(versions) > 1:
                    self._flag(ids)
                    ref += f"@{label}"
                effect = self.observe(self._trace(ref, version, entry, journal))
                if version.logical_id in self._derived(version):
                    consistent.append((effect, version.logical_id))
                elif not self._doubt(ids):
                    self.unexpected(effect)
        self._settle(consistent)

    def _records(self) -> dict[str, dict[Submission, str]]:
        """Each new record's versions, each with the label of the first snapshot to show it."""
        baseline, *later = self.testimony.snapshots
        old = {one.record_id for one in baseline.state.submissions}
        records: dict[str, dict[Submission, str]] = {}
        for snapshot in later:
            for version in snapshot.state.submissions:
                if version.record_id not in old:
                    records.setdefault(version.record_id, {}).setdefault(version, snapshot.label)
        return records

    def _check_completions(
        self,
        journal: Journal,
        records: dict[str, dict[Submission, str]],
        stored: dict[str, SubmitStored],
    ) -> None:
        endings = {
            entry.received_seq: entry
            for entry in journal.entries[::-1]
            if isinstance(entry, SubmitStored | SubmitRejected)
        }
        unjournaled = {v.logical_id for key in records.keys() - stored.keys() for v in records[key]}
        for received in journal.all(SubmitReceived):
            ending = endings.get(received.seq)
            if isinstance(ending, SubmitRejected):
                self._flag({received.logical_id} & unjournaled)
            elif ending is None or ending.record_id not in records:
                self._doubt([received.logical_id])

    def _trace(
        self, ref: str, version: Submission, entry: SubmitStored | None, journal: Journal
    ) -> Trace:
        if entry is None:
            return Trace(ref, None, None, version.content_digest)
        received = journal.at(entry.received_seq, SubmitReceived)
        request = received and journal.at(received.request_seq, RequestReceived)
        digest = (received or version).content_digest
        if (version.logical_id, version.content_digest) != (entry.logical_id, digest):
            self._flag([version.logical_id, entry.logical_id])
        return Trace(ref, entry.seq, request.peer if request else None, digest)

    def _settle(self, consistent: list[tuple[Effect, str]]) -> None:
        for effect, key in consistent:
            self.match(effect, key)
        for slot in self.slots:
            slot.filled |= self.rules.expected_submission_confirmed(
                self.rules.records[slot.attempt]
            )
        self.conclude(self.testimony.blocker)
        # Two records of one submission are a duplicate even if neither's origin is known.
        keys = [key for _, key in consistent]
        for slot in self.slots:
            known = {found.reason for found in self.notes.findings if found.recipient == self.at}
            surplus = slot.key and keys.count(slot.key) > len(self._keyed(slot.key))
            if surplus and "submission_duplicate" not in known:
                requirement = f"{self.at}:submission:{slot.key}"
                self.notes.finding(requirement, "submission_duplicate", self.at)

    def _derived(self, version: Submission) -> list[str]:
        forms = self.rules.case.forms_at(self.at)
        return [logical_id(form, version.content_digest) for form in forms]

    def _keyed(self, key: str) -> list[Slot]:
        return [slot for slot in self.slots if slot.key == key]

    def _flag(self, ids: Iterable[str]) -> None:
        for key in dict.fromkeys(ids):
            self.contradict(self._keyed(key))

    def _doubt(self, ids: list[str]) -> list[Slot]:
        """Flag `ids`. Their slots, which are returned, can no longer be called missing."""
        self._flag(ids)
        slots = [slot for slot in self.slots if slot.key in ids]
        for slot in slots:
            slot.uncertain = True
        return slots
