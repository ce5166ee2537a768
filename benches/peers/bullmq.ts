// Prints how many jobs a second BullMQ takes, on a Redis in the working folder that syncs every write.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue } from "bullmq";
import { rate } from "./callers.ts";

const path = `${process.cwd()}/redis.sock`;
const flags = ["--port", "0", "--unixsocket", path, "--save", "", "--appendonly", "yes", "--appendfsync", "always"];
const redis = spawn("redis-server", flags, { stdio: "ignore" });
process.on("exit", () => redis.kill());
await once(redis, "spawn");
while (!existsSync(path)) await sleep(10);

const queue = new Queue("posts", { connection: { path } });
const add = (): Promise<unknown> => queue.add("post", { body: "x".repeat(200) });
await rate(80, add);
console.log(await rate(320, add));
process.exit();
