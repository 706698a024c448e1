"""Bugs that need other runs beside the one that is swept, and correct code that looks like them."""

import asyncio

import pytest


@pytest.mark.parametrize("kind", [asyncio.Lock, asyncio.Semaphore])
def test_a_run_that_asks_whether_it_would_wait_does_not(sweep, kind):
    class Payout:
        once = True

        def __init__(self):
            self.approved, self.paid, self.busy = True, 0, kind()

        def revoke(self):
            self.approved = False
            return not self.busy.locked()

        def effects(self):
            return self.paid

        async def run(self):
            if self.approved and not self.paid and not self.busy.locked():
                async with self.busy:
                    await asyncio.sleep(0)
                    self.paid += 1

    assert sweep(Payout).outcome.exit_code == 0


@pytest.mark.parametrize("releases", [True, False], ids=["bug", "fix"])
def test_a_refused_run_that_releases_the_claim(sweep, releases):
    class Payout:
        once, claimed, paid = True, False, 0

        def effects(self):
            return self.paid

        async def run(self):
            if self.claimed:
                self.claimed = not releases
                return
            self.claimed = True
            await asyncio.sleep(0)
            self.paid += 1

    outcome = sweep(Payout).outcome
    reasons = " ".join(reason for case in outcome.cases for reason in case.reasons)
    assert (outcome.exit_code, "a second and a third run" in reasons) == (releases, releases)


@pytest.mark.parametrize("checks_inside", [False, True], ids=["bug", "fix"])
def test_a_semaphore_that_is_free_may_be_taken_in_another_run(sweep, checks_inside):
    class Payout:
        def __init__(self):
            self.approved, self.paid, self.slots = True, 0, asyncio.Semaphore(2)

        def revoke(self):
            self.approved = False

        def effects(self):
            return self.paid

        async def run(self):
            if self.approved:
                async with self.slots:
                    self.paid += self.approved or not checks_inside

    acquire = asyncio.Semaphore.acquire
    assert sweep(Payout).outcome.exit_code == (not checks_inside)
    assert asyncio.Semaphore.acquire is acquire


@pytest.mark.parametrize("takes_back", [False, True], ids=["bug", "fix"])
def test_a_later_run_may_flush_what_a_revoked_one_left_in_a_buffer(sweep, takes_back):
    buffer, sent = [], []

    class Payout:
        approved = True

        def revoke(self):
            self.approved = False

        def effects(self):
            return sent.count(self)

        async def run(self):
            buffer.append(self)
            await asyncio.sleep(0)
            if self.approved:
                sent.extend(buffer)
                buffer.clear()
            elif takes_back:
                buffer.remove(self)

    assert sweep(Payout).outcome.exit_code == (not takes_back)


@pytest.mark.parametrize("forgets", [True, False], ids=["bug", "fix"])
def test_a_revocation_that_lets_a_second_run_in(sweep, forgets):
    class Payout:
        once, seen, job, paid = True, False, None, 0

        def revoke(self):
            self.seen = not (self.job and forgets and not self.paid)
            if self.job:
                self.job.cancel()

        def effects(self):
            return self.paid

        async def run(self):
            if not self.seen:
                self.seen, self.job = True, asyncio.current_task()
                await asyncio.sleep(0.002)
                self.paid += 1

    assert sweep(Payout).outcome.exit_code == forgets
