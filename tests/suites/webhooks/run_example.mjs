// Runs the documentation's Node verifier, whose file is the argument, on the delivery on standard
// input. It prints "accepted" or "refused".

import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

/** @typedef {{ secret: string, headers: Record<string, string>, body: string }} Delivery */

const { verify } = await import(pathToFileURL(process.argv[2]).href);
const { secret, headers, body } = /** @type {Delivery} */ (await json(process.stdin));
try {
  verify(secret, headers, Buffer.from(body));
  console.log("accepted");
} catch {
  console.log("refused");
}
