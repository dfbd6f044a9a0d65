// Usage: server.js 1.1|2. Prints its port, then a line of JSON whenever a call starts or is aborted.
// It echoes a request, but never finishes one that says "hang".
import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import { service } from "./service.js";

const report = (event) => console.log(JSON.stringify(event));

async function* stream(request, context) {
  report({ remaining: context.timeoutMs() });
  const aborted = once(context.signal, "abort");
  yield request;
  if (request.value === "hang") {
    await aborted;
    report({ aborted: true });
    // Ignoring the abort leaves the error to the proxy.
    await new Promise(() => {});
  }
}

async function unary(request, context) {
  for await (const _ of stream(request, context));
  return request;
}

const handler = connectNodeAdapter({ routes: (router) => router.service(service, { unary, lookup: unary, stream }) });
const server = (process.argv[2] === "2" ? http2 : http).createServer(handler);
server.listen(0, "127.0.0.1", () => report({ port: server.address().port }));
