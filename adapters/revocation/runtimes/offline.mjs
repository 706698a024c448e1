// Keeps a pinned runtime off the network. Import it before the runtime. It cannot see native code.
import dgram from "node:dgram";
import dns from "node:dns";
import { readFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import { join } from "node:path";

import { serve } from "../kit/ace_kit.mjs";

function refuse() {
  throw new Error("this adapter runs with no network");
}

net.Socket.prototype.connect = refuse;
dgram.Socket.prototype.send = dgram.Socket.prototype.connect = refuse;
for (const resolver of [dns, dns.promises, dns.Resolver.prototype, dns.promises.Resolver.prototype]) {
  for (const name in resolver) if (/^(lookup|resolve|reverse)/.test(name)) resolver[name] = refuse;
}
syncBuiltinESMExports();

export function serveOffline(adapter, name) {
  const { version } = JSON.parse(readFileSync(join(process.env.ACE_SUT_ROOT, name, "package.json")));
  return serve(adapter, { name, version });
}
