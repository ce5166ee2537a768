// A Bluesky server (PDS) on the port given, with its directory on the second, and the accounts ann.test and bob.test.
import { TestNetworkNoAppView } from "@atproto/dev-env";

const [pdsPort, directoryPort]: number[] = process.argv.slice(2).map(Number);
await TestNetworkNoAppView.create({ pds: { port: pdsPort }, plc: { port: directoryPort } });
for (const name of ["ann", "bob"]) {
  await fetch(`http://127.0.0.1:${pdsPort}/xrpc/com.atproto.server.createAccount`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ handle: `${name}.test`, email: `${name}@example.com`, password: "s3cr3t-password" }),
  });
}
console.error("ready");
