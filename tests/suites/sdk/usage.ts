// What the SDK's types must allow and forbid. It is compiled, never run.

import { createClient, type Event, isBlocked, type Job, verifyWebhook } from "./lingua/index.js";

const lingua = createClient();
const document = { url: "https://example.com/lease.pdf", name: "lease.pdf" };

export async function buy(): Promise<string> {
  const answer = await lingua.jobs.order({ service: "translation", document, to: "fr-CA" });
  return answer.type === "OFFER" ? answer.price.sentence : answer.id;
}

export async function accept(id: string): Promise<Job | string> {
  try {
    return await lingua.jobs.accept(id);
  } catch (error) {
    if (!isBlocked(error, "job.accept")) throw error;
    // @ts-expect-error: only an order can meet a cap
    if (error.code === "cap_reached") return "never";
    return error.code === "wrong_status" ? "too early" : error.body.reason;
  }
}

export async function follow(handle: (it: Job | Event) => void): Promise<void> {
  const page = await lingua.jobs.list({ status: "delivered" });
  for await (const job of lingua.jobs.list()) handle(job);
  for await (const event of lingua.events.stream({ after: page.head_seq })) handle(event);
  handle(await verifyWebhook("{}", "", ""));
}

export async function mistakes(): Promise<void> {
  // @ts-expect-error: a required field is missing
  await lingua.jobs.order({ service: "translation", document });
  // @ts-expect-error: there is no such Service
  await lingua.jobs.order({ service: "poetry", document, to: "fr" });
  // @ts-expect-error: a send-back needs a note
  await lingua.jobs.sendBack("job_1");
  // @ts-expect-error: there is no such status
  await lingua.jobs.list({ status: "nearly" });
}
