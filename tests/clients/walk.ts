// Uses a generated TypeScript client as a program would. The compiler checks each call against the document.

import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { components, paths } from "./ak.js";

const client = createClient<paths>({
  baseUrl: process.env.AK_URL,
  headers: { authorization: `Bearer ${process.env.AK_API_TOKEN}` },
});

const post: components["schemas"]["NewPost"] = {
  channel: "news",
  body: "Hello",
  scheduled_at: "in 2h",
  extras: { embeds: [{ title: "Menu" }] },
  attachments: [{ name: "menu.txt", data: "dGVh" }],
};
const queued = await client.POST("/v1/posts", { body: post });
assert(queued.data && "id" in queued.data);
const params = { path: { id: queued.data.id } };

await client.PATCH("/v1/posts/{id}", { params, body: { title: "Edited" } });
const shown = await client.GET("/v1/posts/{id}", { params });
assert.equal(shown.data?.metadata?.title, "Edited");
assert.deepEqual(shown.data?.history, []);

await client.DELETE("/v1/posts/{id}", { params });
const gone = await client.GET("/v1/posts/{id}", { params });
assert.equal(gone.error?.code, "post_not_found");

const job = await client.POST("/v1/jobs", {
  params: { query: { wait: true } },
  body: { dag: "double", context: { n: 21 } },
});
assert.equal(job.data?.nodes.double.result, 42);

const schedule = await client.POST("/v1/schedules", { body: { name: "ts", cron: "@yearly", dag: "double" } });
assert.equal(schedule.data?.overlap, "skip");

const status = await client.GET("/v1/status");
assert.equal(status.data?.healthy, true);
console.log("The TypeScript client works.");
