// Makes the call that each line of JSON on stdin describes, and prints its outcome as a line of JSON.
import { createInterface } from "node:readline";
import { Code, createClient } from "@connectrpc/connect";
import { createConnectTransport, createGrpcWebTransport } from "@connectrpc/connect-node";
import { service } from "./service.js";

async function call({ url, protocol, version, method, value, timeoutMs }) {
  const createTransport = protocol === "connect" ? createConnectTransport : createGrpcWebTransport;
  const client = createClient(service, createTransport({ baseUrl: url, httpVersion: version, useHttpGet: true }));
  const received = [];
  try {
    const response = client[method]({ value }, { timeoutMs });
    for await (const message of method === "stream" ? response : [response]) received.push(message.value);
    return { received, code: "Ok" };
  } catch (error) {
    return { received, code: Code[error.code], message: error.rawMessage, ...Object.fromEntries(error.metadata) };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await call(JSON.parse(line))));
}
