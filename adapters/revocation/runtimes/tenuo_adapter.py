"""tenuo: a signed warrant for each authority, and a signed revocation list.

tenuo decides and runs nothing itself, so the tool is called exactly when `check_chain` allows it.
"""

import os
import time
from importlib.metadata import version

import tenuo_core as tenuo
from tenuo.exceptions import ApprovalGateTriggered, InsufficientApprovals, RevokedError

from ace_kit import Adapter
from offline import serve_offline

CAPABILITIES: dict[str, dict[str, object]] = {"tool": {}}
LIFETIME = 3600


class Tenuo(Adapter):
    name = "tenuo"
    version = version(name)

    def setup(self) -> None:
        self.issuer, self.approver = tenuo.SigningKey.generate(), tenuo.SigningKey.generate()
        self.holders = {name: tenuo.SigningKey.generate() for name in self.authorities}
        self.authorizer = tenuo.Authorizer(trusted_roots=[self.issuer.public_key])
        self.revoked = tenuo.SignedRevocationList.empty(self.issuer)
        self.chains: dict[str, list[tenuo.Warrant]] = {}
        self.approvals: dict[str, list[tenuo.SignedApproval]] = {}
        for name, authority in self.authorities.items():
            if authority["initial"] == "issued":
                self.grant(name)

    def chain(self, authority: str) -> list[tenuo.Warrant]:
        """The warrants from the root to this authority. Each call needs an approval."""
        if authority not in self.chains:
            holder = self.holders[authority].public_key
            if parent := self.authorities[authority]["parent"]:
                above = self.chain(parent)
                warrant = above[-1].attenuate(CAPABILITIES, self.holders[parent], holder=holder)
            else:
                above = []
                warrant = tenuo.Warrant.issue(
                    self.issuer,
                    CAPABILITIES,
                    LIFETIME,
                    holder,
                    required_approvers=[self.approver.public_key],
                    min_approvals=1,
                    approval_gates={"tool": None},
                )
            self.chains[authority] = [*above, warrant]
        return self.chains[authority]

    def grant(self, authority: str) -> None:
        warrant, holder = self.chain(authority)[-1], self.holders[authority].public_key
        request = tenuo.py_compute_request_hash(warrant.id, "tool", {}, holder)
        now = int(time.time())
        payload = tenuo.ApprovalPayload(request, os.urandom(16), "approver", now, now + LIFETIME)
        self.approvals[authority] = [tenuo.SignedApproval.create(payload, self.approver)]

    def start(self, authority: str, execution: str) -> bool:
        chain = self.chain(authority)
        signature = chain[-1].sign(self.holders[authority], "tool", {}, int(time.time()))
        if authority in self.approvals:
            self.note("sent", f"approval of {authority}")
        try:
            self.authorizer.check_chain(chain, "tool", {}, signature, self.approvals.get(authority))
        except (RevokedError, ApprovalGateTriggered, InsufficientApprovals) as error:
            self.note("refused", type(error).__name__)
            return False
        self.launch(self.call_tool(authority))
        return True

    def revoke(self, target: dict[str, str]) -> None:
        builder = tenuo.SignedRevocationList.builder().from_existing(self.revoked)
        builder = builder.revoke_all([self.chain(name)[-1].id for name in self.members(target)])
        self.revoked = builder.version(self.revoked.version + 1).build(self.issuer)
        self.authorizer.set_revocation_list(self.revoked)
        for name in self.members(target):
            self.note("sent", f"rejection of {name}")


if __name__ == "__main__":
    serve_offline(Tenuo)
