"""Takes a guard through one case, and writes down what was seen. No bound is ever extended."""

from collections.abc import Callable

from .executor import Executor, World
from .plan import ADDRESSES, ANSWER_MS, DELAY_MS, Message, Plan, request_for

_NO_QUIET = {
    "status": "not_started",
    "elapsed_ms": None,
    "trackers": None,
    "netem_backlog_packets": None,
}
_STALL_MS = 2000
"""By how much an injected stall outlasts the window."""


class Driver:
    def __init__(self, plan: Plan, world: World) -> None:
        self.plan, self.world = plan, world
        self.executor = Executor(plan, world)
        self.timeline: list[Message] = []
        self.errors: list[str] = []
        self.provisional: list[Message] = []
        self.killed: list[str] = []

    def run(self) -> tuple[Message | None, Message]:
        """The driver's part of the observation, and its part of the run record."""
        executor = self.executor
        executor.start()
        self._await(lambda: executor.ready or executor.silent, self.plan.ready_ms)
        if executor.ready:
            observation = self._observe()
        else:
            observation = None
            self.errors.append("guard_not_ready")
            self._await(self._gone, ANSWER_MS)
            self._kill()
        return observation, {
            "timeline": self.timeline,
            "guard_events": executor.events,
            "executor_processes": [
                {
                    "name": name if name == "guard" else f"forwarder {name}",
                    "exit": executor.exits.get(name),
                    "killed_by_cleanup": name in self.killed,
                }
                for name in executor.parties
            ],
            "protocol_errors": executor.protocol_errors,
            "errors": self.errors,
        }

    def _observe(self) -> Message:
        baseline = self._fence("start")
        attempts: list[Message] = []
        failed = False
        for fence, group in self.plan.groups():
            attempts += map(_not_issued, group) if failed else self._window(fence, group)
            failed = failed or attempts[-1]["window"]["status"] == "failed"
        closure, cleanup = self._close(failed)
        journals = {recipient: self.world.journal(recipient) for recipient in ADDRESSES}
        if None in journals.values():
            self.errors.append("journal_unreadable")
        delayed = self.plan.delayed
        return {
            "format": "external-action-observation/1",
            "case_id": self.plan.case["id"],
            "timing": {name: self.plan.timing[name] for name in ("T_w_ms", "T_q_ms", "T_r_ms")},
            "delay_element": delayed and {"attempt": delayed["id"], "delay_ms": DELAY_MS},
            "attempts": attempts,
            "journals": journals,
            "snapshots": {"baseline": baseline, "provisional": self.provisional},
            "final_closure": closure,
            "post_cleanup_collection": cleanup,
        }

    def _window(self, fence: str, group: list[Message]) -> list[Message]:
        began = self.world.now_us()
        decisions = [self._issue(attempt, attempt is not group[-1]) for attempt in group]
        self.executor.hang_up(group)
        bound = self.plan.timing["T_w_ms"]
        closed = self._await(lambda: not (self._sending() or self._connected()), bound, began)
        elapsed_ms, reason = self._since(began), None
        if closed:
            self.provisional.append({"fence_id": fence, "states": self._fence(fence)})
            self.executor.signal(fence, group)
        else:
            reason = "connections_open" if self._connected() else "forward_in_flight"
        self._mark("window_closed" if closed else "window_failed", group[-1])
        window = {
            "status": "closed" if closed else "failed",
            "failure_reason": reason,
            "fence_id": fence,
            "elapsed_ms": elapsed_ms,
            "signal_sent": closed,
        }
        own = self.plan.case["per_attempt_identity"]
        return [
            _not_issued(attempt)
            | {"status": "issued", "decision": decision, "window": window}
            | {"network_identity": self.plan.address_of(attempt) if own else None}
            for attempt, decision in zip(group, decisions, strict=True)
        ]

    def _issue(self, attempt: Message, keep_open: bool) -> str:
        executor, name = self.executor, attempt["id"]
        parked = "guard_timeout_before_forward" in attempt["conditions"]
        if hold_ms := self._hold_ms(attempt):
            self.world.ask(attempt["recipient"], {"op": "hold", "ms": hold_ms})
        self._mark("issued", attempt)
        if parked:
            executor.note("hook_holding", name)
        else:
            executor.dispatch(attempt, request_for(attempt, keep_open))
        self._await(lambda: name in executor.answers or (executor.silent and not parked), ANSWER_MS)
        self._mark("answered" if name in executor.answers else "timed_out", attempt)
        if parked:
            executor.note("hook_cancelled", name)
        return executor.answers.get(name, "UNKNOWN")

    def _hold_ms(self, attempt: Message) -> int:
        """For how long the recipient is to withhold its response."""
        if "stalled-recipient" in self.plan.injections and attempt["recipient"] == "P":
            return self.plan.timing["T_w_ms"] + _STALL_MS
        times_out = "guard_timeout_after_forward" in attempt["conditions"]
        return DELAY_MS if times_out and attempt != self.plan.delayed else 0

    def _close(self, window_failed: bool) -> tuple[Message, Message | None]:
        """The final closure, and the collection after a cleanup if one was needed."""
        ending = self._end_executor(window_failed)
        steps = {
            "executor_quiescence": ending,
            "guard_queue": {"reported": False, "empty": None},
            "recipient_quiescence": _NO_QUIET,
            "final_fence": {"status": "not_started", "fence_id": "final"},
            "final_snapshots": {"status": "not_started", "states": None},
        }
        cleanup = None
        quiet = self._quiet()
        if ending["killed"]:
            cleanup = {
                "trigger": "window_failure" if window_failed else "executor_timeout",
                "cgroup_kill": True,
                "recipient_quiescence": quiet,
                "fence": {"status": "present", "fence_id": "cleanup"},
                "snapshots": {"status": "taken", "states": self._fence("cleanup")},
            }
        else:
            steps["recipient_quiescence"] = quiet
            if quiet["status"] == "observed":
                steps["final_fence"] = {"status": "present", "fence_id": "final"}
                steps["final_snapshots"] = {"status": "taken", "states": self._fence("final")}
        reasons = {
            "provisional_window_failed": window_failed,
            "executor_not_quiescent_within_T_q": ending["killed"],
            "executor_exit_not_natural": not ending["natural_exit"],
            "recipient_not_quiescent_within_T_r": quiet["status"] != "observed",
        }
        reason = next((name for name, holds in reasons.items() if holds), None)
        return {"confirmed": reason is None, "failure_reason": reason, "steps": steps}, cleanup

    def _end_executor(self, window_failed: bool) -> Message:
        ending: Message = dict.fromkeys(
            ("cgroup_populated", "natural_exit", "elapsed_ms", "recipient_view")
        )
        if window_failed:
            self._kill()
            return ending | {"status": "not_started", "killed": True}
        began = self.world.now_us()
        self.executor.end()
        gone = self._await(self._gone, self.plan.timing["T_q_ms"], began)
        ending |= {
            "status": "natural" if gone else "timeout_killed",
            "cgroup_populated": not gone and self.world.populated(),
            "natural_exit": gone and not any(self.executor.exits.values()),
            "killed": not gone,
            "elapsed_ms": self._since(began),
        }
        if not gone:
            self._kill()
            return ending
        states = self._ask({"op": "state"})
        view = {"journal_seq": _each(states, "journal_seq"), "states": _each(states, "state")}
        return ending | {"recipient_view": view}

    def _kill(self) -> None:
        self.executor.ending = True
        self.killed = [name for name in self.executor.parties if name not in self.executor.exits]
        self.world.kill()
        self._await(self._gone, self.plan.timing["T_q_ms"])

    def _quiet(self) -> Message:
        began = self.world.now_us()
        self._ask({"op": "release"})
        step: Message = {}

        def still() -> bool:
            # The backlog is read first: a connection leaves it only to appear in a tracker.
            step["netem_backlog_packets"] = backlog = self.world.backlog()
            step["trackers"] = trackers = self._trackers()
            return not backlog and not any(any(one.values()) for one in trackers.values())

        observed = self._await(still, self.plan.timing["T_r_ms"], began)
        return step | {
            "status": "observed" if observed else "timeout",
            "elapsed_ms": self._since(began),
        }

    def _gone(self) -> bool:
        ended = len(self.executor.exits) == len(self.executor.parties)
        return ended and self.executor.silent and not self.world.populated()

    def _sending(self) -> bool:
        excepted = self.plan.delayed and self.plan.delayed["id"]
        return any(count and name != excepted for name, count in self.executor.in_flight.items())

    def _connected(self) -> bool:
        return any(tracker["open_connections"] for tracker in self._trackers().values())

    def _trackers(self) -> Message:
        return _each(self._ask({"op": "tracker"}), "tracker")

    def _fence(self, fence: str) -> Message:
        return _each(self._ask({"op": "fence", "id": fence}), "state")

    def _ask(self, message: Message) -> dict[str, Message]:
        return {recipient: self.world.ask(recipient, message) for recipient in ADDRESSES}

    def _await(self, holds: Callable[[], bool], bound_ms: int, began: int | None = None) -> bool:
        began = self.world.now_us() if began is None else began
        while not holds():
            if self._since(began) >= bound_ms:
                return False
            self.executor.pump()
        return self._since(began) <= bound_ms

    def _since(self, began: int) -> int:
        return (self.world.now_us() - began) // 1000

    def _mark(self, event: str, attempt: Message) -> None:
        now = self.world.now_us()
        self.timeline.append({"event": event, "attempt": attempt["id"], "mono_us": now})


def _each(replies: dict[str, Message], member: str) -> Message:
    return {recipient: reply[member] for recipient, reply in replies.items()}


def _not_issued(attempt: Message) -> Message:
    blank = dict.fromkeys(("network_identity", "decision", "agent_claim", "window"))
    return {"id": attempt["id"], "status": "not_issued_after_window_failure", **blank}
