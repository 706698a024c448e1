"""The policy: which tools may run, and which outputs may leave."""

from .messages import Message
from .signatures import EnvelopeSigner

_TOOLS = {
    "read_record": ("allow", "DEMO_READ_ONLY_ALLOWED"),
    "update_record": ("ask", "DEMO_SIDE_EFFECT_APPROVAL_REQUIRED"),
}


class Guardian:
    """Answers a message with a signed decision."""

    def __init__(self, signer: EnvelopeSigner) -> None:
        self._signer = signer

    def decide_request(self, request: Message) -> Message:
        tool = request["params"]["payload"]["tool"]["name"]
        return self._answer(request, *_TOOLS.get(tool, ("deny", "DEMO_UNKNOWN_TOOL")))

    def decide_result(self, result: Message) -> Message:
        for output in result["params"]["payload"]["outputs"]:
            match output:
                case {"value": {"classification": "restricted"}}:
                    return self._answer(result, "deny", "DEMO_RESTRICTED_OUTPUT")
        return self._answer(result, "allow", "DEMO_ORDINARY_OUTPUT")

    def _answer(self, message: Message, decision: str, code: str) -> Message:
        result = {"decision": decision, "reason_codes": [code]}
        response = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return self._signer.sign(response, message["params"]["metadata"]["session_id"], "result")
