// graphile-worker on $AK_DATABASE_URL. `load FILE` stores ak's import rows and prints the seconds that the
// storing alone took. `work URL POLL_MS BATCH` posts them.
import { readFileSync } from "node:fs";
import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { Pool } from "undici";

const [command, argument, poll = "100", batch = "2000"] = process.argv.slice(2);
const worker = {
  connectionString: process.env.AK_DATABASE_URL,
  concurrentJobs: 64,
  maxPoolSize: 10,
  pollInterval: Number(poll),
  localQueue: { size: Number(batch) },
  completeJobBatchDelay: 50,
  failJobBatchDelay: 0,
};
const options = { preset: { worker }, logger: new Logger(() => () => {}) };

if (command === "load") {
  const rows = readFileSync(argument, "utf8").split("\n").filter(Boolean);
  const jobs = rows.map((row) => {
    const { body, scheduled_at }: { body: string; scheduled_at: string } = JSON.parse(row);
    return { identifier: "post", payload: { body }, runAt: new Date(scheduled_at) };
  });
  const queue = await makeWorkerUtils(options);
  await queue.migrate();
  const started = performance.now();
  const store = async (): Promise<void> => {
    while (jobs.length > 0) await queue.addJobs(jobs.splice(0, 10_000));
  };
  await Promise.all([store(), store()]);
  console.log((performance.now() - started) / 1000);
  await queue.withPgClient((client) => client.query("ANALYZE graphile_worker._private_jobs"));
  await queue.release();
} else {
  const url = new URL(argument);
  const pool = new Pool(url.origin, { connections: 64 });
  // The fastest of undici's interfaces.
  const post = (payload: unknown): Promise<void> =>
    new Promise((resolve, reject) => {
      pool.dispatch(
        { method: "POST", path: url.pathname, body: (payload as { body: string }).body },
        {
          onRequestStart() {},
          onResponseStart() {},
          onResponseData() {},
          onResponseEnd: () => resolve(),
          onResponseError: (_, error) => reject(error),
        },
      );
    });
  await run({ ...options, parsedCronItems: [], taskList: { post } });
}
