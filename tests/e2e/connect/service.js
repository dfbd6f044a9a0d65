// The test service, described here so that no code generator is needed. Every message is one string.
import { create, createFileRegistry } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema, file_google_protobuf_wrappers as wrappers } from "@bufbuild/protobuf/wkt";

const types = { inputType: ".google.protobuf.StringValue", outputType: ".google.protobuf.StringValue" };
const file = create(FileDescriptorProtoSchema, {
  name: "test.proto",
  package: "test",
  syntax: "proto3",
  dependency: [wrappers.proto.name],
  service: [{
    name: "Service",
    method: [
      { name: "Unary", ...types },
      { name: "Lookup", ...types, options: { idempotencyLevel: 1 } },
      { name: "Stream", ...types, serverStreaming: true },
    ],
  }],
});

export const service = createFileRegistry(file, () => wrappers).getService("test.Service");
