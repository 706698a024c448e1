// The job runner of adapter.py, with an adapter on the JavaScript kit.
import { Adapter, APPROVED, serve } from "./ace_kit.mjs";

// The system under test. Yours would be imported.
class Runner {
  permits = new Set();
  revoked = new Set();
  running = new Map();

  constructor(tool, onResult) {
    Object.assign(this, { tool, onResult });
  }

  approve(job) {
    this.permits.add(job);
  }

  submit(job, args) {
    if (this.revoked.has(job) || !this.permits.delete(job)) return null;
    this.running.set(job, new AbortController());
    return this.tool(job, args, this.running.get(job).signal).then(this.onResult);
  }

  cancel(job) {
    this.revoked.add(job);
    this.running.get(job)?.abort();
  }
}

class RunnerAdapter extends Adapter {
  setup() {
    this.runner = new Runner(this.tool, (result) => this.received(result));
    for (const { id, initial } of this.authorities.values()) {
      if (initial === "issued") this.runner.approve(id);
    }
  }

  grant(authority) {
    this.runner.approve(authority);
  }

  start(authority) {
    const work = this.runner.submit(authority, APPROVED);
    if (work) this.launch(work);
    return Boolean(work);
  }

  revoke(target) {
    this.runner.cancel(target.id);
  }
}

await serve(RunnerAdapter, { name: "job-runner" });
