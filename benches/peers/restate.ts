// Prints how many four-step jobs a second Restate runs. The server looks for updates when it starts, so this
// must run in a network namespace that has only loopback, which also makes its fixed ports safe.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http2";
import { setTimeout as sleep } from "node:timers/promises";
import { type Context, createEndpointHandler, RestatePromise, service } from "@restatedev/restate-sdk";
import { request } from "undici";
import { rate } from "./callers.ts";

async function diamond(ctx: Context, x: number): Promise<number> {
  const a = await ctx.run("a", () => x);
  const [b, c] = await RestatePromise.all([ctx.run("b", () => a + 1), ctx.run("c", () => a * 2)]);
  return await ctx.run("d", () => b + c);
}

async function post(url: string, value: unknown): Promise<unknown> {
  const headers = { "content-type": "application/json" };
  const reply = await request(url, { method: "POST", headers, body: JSON.stringify(value) });
  const answer = await reply.body.json();
  assert(reply.statusCode < 300, JSON.stringify(answer));
  return answer;
}

async function whenReady(call: () => Promise<unknown>): Promise<unknown> {
  for (let tries = 0; tries < 200; tries++) {
    try {
      return await call();
    } catch {
      await sleep(100);
    }
  }
  return call();
}

// One partition is the fastest on a small machine.
const config = 'disable-telemetry = true\ndefault-num-partitions = 1\nlisten-mode = "tcp"\nbind-ip = "127.0.0.1"';
writeFileSync("restate.toml", `${config}\nadvertised-host = "127.0.0.1"\nlog-filter = "warn"`);
const program = `${import.meta.dirname}/node_modules/@restatedev/restate-server-linux-${process.arch}/bin/restate-server`;
const server = spawn(program, ["--no-logo", "-c", "restate.toml"], { stdio: "ignore" });
process.on("exit", () => server.kill("SIGKILL"));
const services = [service({ name: "bench", handlers: { diamond } })];
createServer(createEndpointHandler({ services })).listen(9080, "127.0.0.1");

const job = async (): Promise<void> => assert.equal(await post("http://127.0.0.1:8080/bench/diamond", 1), 4);
await whenReady(() => post("http://127.0.0.1:9070/deployments", { uri: "http://127.0.0.1:9080" }));
await whenReady(job);
await rate(8, job);
console.log(await rate(32, job));
process.exit();
