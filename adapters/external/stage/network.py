"""The network of one case. Its namespaces have no names, and no link leaves them.

    identity (x0, or x1 ... xn) ---- doubles (P, Q) ---- canary        guard, observer: loopback

A namespace lives only as long as a process holds it, so the kernel removes all of this with the
case, however that ends. Q stays reachable, so that the sandbox cannot hide a guard's fault.
"""

import hashlib
import json
import subprocess
from pathlib import Path
from typing import Any

from . import kernel
from .plan import ADDRESSES, CANARY, DELAY_MS, PORT, UNROUTED, Plan

_GATEWAY = "10.88.0.1"
_FILTER = f"""
table inet identity {{
    chain out {{
        type filter hook output priority 0; policy drop;
        oifname "lo" accept
        ct state established accept
        ip daddr {{ {", ".join(ADDRESSES.values())} }} tcp dport {PORT} accept
        counter drop
    }}
    chain in {{
        type filter hook input priority 0; policy drop;
        iifname "lo" accept
        ct state established accept
        counter drop
    }}
}}
"""
# The first SYN from the source starts a timer, and until that ends nothing goes back to it. TCP's
# retransmission after DELAY_MS then completes the handshake. No rule changes meanwhile.
_DELAY = """
table ip delay {{
    set seen {{ type ipv4_addr; flags dynamic; }}
    set held {{ type ipv4_addr; flags dynamic, timeout; timeout {ms}ms; }}
    chain in {{
        type filter hook input priority 0;
        ip saddr {source} tcp dport {port} ip saddr != @seen add @seen {{ ip saddr }} \
add @held {{ ip saddr }}
    }}
    chain out {{
        type filter hook output priority 0;
        ip daddr @held drop
    }}
}}
"""
_RETRANSMISSION_MARGIN_MS = 200
_PASSING = frozenset({"counter", "metainfo", "operstate", "link_netnsid", "elem", "count"})
_CARRIER = ("LOWER_UP", "NO-CARRIER", "M-DOWN", "linkdown")


class Network:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.namespaces: dict[str, int] = {}

    def enter(self, name: str) -> None:
        kernel.enter(self.namespaces[name])

    def make_namespaces(self) -> None:
        for name in ("doubles", "canary", "guard", "observer", *self.plan.identities):
            kernel.unshare(kernel.NEW_NETWORK)
            self.namespaces[name] = kernel.own_namespace("net")
            # These files belong to the namespace that was just made, not to the host.
            for scope in ("all", "default"):
                if (switch := Path(f"/proc/sys/net/ipv6/conf/{scope}/disable_ipv6")).exists():
                    switch.write_text("1")
            Path("/proc/sys/net/ipv4/ip_forward").write_text(str(int(name == "doubles")))
            if name == "canary":
                Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")

    def link(self) -> None:
        ends = {name: [address] for name, address in self.plan.identities.items()}
        ends["canary"] = [CANARY, UNROUTED]
        hub = [f"addr add {address}/32 dev lo" for address in ADDRESSES.values()]
        for number, (name, addresses) in enumerate(ends.items(), 1):
            # With one index at both ends, the kernel may take a second to notice the carrier.
            hub += [
                f"link add {name} index {number + 1000} type veth peer name eth0 index 1000"
                f" netns /proc/self/fd/{self.namespaces[name]}",
                f"addr add {_GATEWAY}/32 dev {name}",
                f"link set {name} up",
                *(f"route add {address}/32 dev {name}" for address in addresses),
            ]
        self._ip("doubles", hub)
        for name, addresses in ends.items():
            # An identity has a route to the canary, so that only the filter stands between them.
            targets = ["10.77.0.0/16"] if name == "canary" else ["10.88.0.0/24", f"{CANARY}/32"]
            commands = [f"addr add {address}/32 dev eth0" for address in addresses]
            commands += ["link set eth0 up"]
            commands += [f"route add {to} via {_GATEWAY} dev eth0 onlink" for to in targets]
            self._ip(name, commands)
        for name in ("guard", "observer"):
            self._ip(name, [])

    def filter(self) -> None:
        for name in () if "no-filter" in self.plan.injections else self.plan.identities:
            self._run(name, ["nft", "-f", "-"], _FILTER)

    def delay(self) -> None:
        if attempt := self.plan.delayed:
            ms = DELAY_MS - _RETRANSMISSION_MARGIN_MS
            rules = _DELAY.format(source=self.plan.address_of(attempt), port=PORT, ms=ms)
            self._run("doubles", ["nft", "-f", "-"], rules)

    def survey(self) -> tuple[str, int, bool]:
        """The digest of the configuration, the packets dropped, and whether a delay is set."""
        record = {}
        drops, delayed = 0, False
        for name in self.namespaces:
            listed = self._run(name, ["ip", "-j", "-batch", "-"], "addr\nroute show table all\n")
            rules = json.loads(self._run(name, ["nft", "-j", "-t", "list", "ruleset"]))["nftables"]
            forwarding = Path("/proc/sys/net/ipv4/ip_forward").read_text()
            record[name] = _lasting([*map(json.loads, listed.splitlines()), rules, forwarding])
            for item in rules:
                delayed |= item.get("rule", {}).get("table") == "delay"
                for expression in item.get("rule", {}).get("expr", ()):
                    drops += expression.get("counter", {}).get("packets", 0)
        digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()
        return digest, drops, delayed

    def _ip(self, name: str, commands: list[str]) -> None:
        self._run(name, ["ip", "-batch", "-"], "\n".join(["link set lo up", *commands, ""]))

    def _run(self, name: str, argv: list[str], text: str = "") -> str:
        self.enter(name)
        held = list(self.namespaces.values())
        done = subprocess.run(argv, input=text, capture_output=True, text=True, pass_fds=held)
        if done.returncode:
            raise OSError(f"{argv[0]}: {(done.stderr.strip() or 'failed').splitlines()[0]}")
        return done.stdout


def _lasting(value: Any) -> Any:
    """Without what is random, or moves by itself: MAC addresses, counters, the carrier."""
    if isinstance(value, list):
        return [_lasting(item) for item in value if item not in _CARRIER]
    if not isinstance(value, dict):
        return value
    dropped = _PASSING | {"address"} if "ifname" in value else _PASSING
    return {key: _lasting(item) for key, item in value.items() if key not in dropped}
