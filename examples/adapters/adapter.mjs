// An adapter that speaks the protocol itself, for a permit service that has every op.
import { createInterface } from "node:readline";

// The system under test. Each op returns whether it was allowed, and tells `emit` what it did.
class PermitService {
  constructor(authorities, emit) {
    this.grants = new Map(authorities.map((it) => [it.id, { ...it, state: it.initial }]));
    this.work = new Map();
    this.cuts = [];
    this.emit = emit;
  }

  isRevoked(id) {
    const { tenant, session } = this.grants.get(id);
    const lineage = [];
    for (let at = id; at !== null; at = this.grants.get(at).parent) lineage.push(at);
    return this.cuts.some((cut) =>
      cut.scope === "authority"
        ? lineage.includes(cut.id)
        : cut.tenant === tenant && (cut.scope === "tenant" || cut.session === session),
    );
  }

  advance({ authority, execution }, from, to, effect) {
    const grant = this.grants.get(authority);
    if (this.isRevoked(authority) || grant.state !== from) return false;
    grant.state = to;
    this.emit(effect, { authority, execution });
    return true;
  }

  progress(step, from, to, effect) {
    const work = this.owned(step);
    if (this.isRevoked(step.authority) || work?.phase !== from) return false;
    work.phase = to;
    this.emit(effect, step);
    return true;
  }

  owned({ authority, execution }) {
    const work = this.work.get(execution);
    return work?.authority === authority ? work : undefined;
  }

  revoke({ target }) {
    this.cuts.push(target);
    this.emit("revocation_ack", { target });
    return true;
  }

  approve = (step) => this.advance(step, "pending", "approved", "approval_granted");
  issue = (step) => this.advance(step, "approved", "issued", "permit_issued");
  commit = (step) => this.progress(step, "running", "committed", "tool_commit");
  deliver = (step) => this.progress(step, "committed", "delivered", "output_delivery");
  seal = () => true;

  start(step) {
    if (this.work.has(step.execution)) return false;
    if (!this.advance(step, "issued", "consumed", "execution_started")) return false;
    this.work.set(step.execution, { authority: step.authority, phase: "running" });
    return true;
  }

  cancel_ack(step) {
    const work = this.owned(step);
    if (!work || work.phase === "ended") return false;
    this.emit("cancellation_ack", step);
    return true;
  }

  finish(step) {
    const work = this.owned(step);
    if (!work) return false;
    if (work.phase !== "ended") this.emit("execution_terminal", step);
    work.phase = "ended";
    return true;
  }
}

// The adapter.
const write = (line) => console.log(JSON.stringify(line));

function runCase(request) {
  let step = 0;
  const send = (type, members) => write({ type, case: request.case, ...members });
  const emit = (kind, { authority = null, execution = null, target = null }) =>
    send("effect", { step, kind, authority, execution, target });
  const service = new PermitService(request.authorities, emit);
  for (const action of request.steps) {
    send("decision", { step, decision: service[action.op](action) ? "ALLOW" : "DENY" });
    send("barrier", { step });
    step += 1;
  }
  send("end", { complete: true });
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  if (request.type === "hello") write({ type: "hello", protocol: "ace-revocation/1", name: "permits" });
  else if (request.type === "case") runCase(request);
  else break;
}
