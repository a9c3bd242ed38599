// An OCI registry on loopback that has one module.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

const MANIFEST = "application/vnd.oci.image.manifest.v1+json";

const describe = (mediaType, content) => ({
  mediaType,
  size: content.length,
  digest: `sha256:${createHash("sha256").update(content).digest("hex")}`,
});

/** Gives the repository's reference, without the tag. */
export async function serveModule(wasm, tag) {
  const layer = describe("application/wasm", wasm);
  const config = describe("application/vnd.wasm.config.v0+json", "{}");
  const manifest = { schemaVersion: 2, mediaType: MANIFEST, config, layers: [layer] };
  const answers = {
    "/v2/": ["application/json", "{}"],
    [`/v2/policy/manifests/${tag}`]: [MANIFEST, JSON.stringify(manifest)],
    [`/v2/policy/blobs/${layer.digest}`]: [layer.mediaType, wasm],
  };
  const missing = JSON.stringify({ errors: [{ code: "MANIFEST_UNKNOWN", message: "unknown" }] });
  const server = createServer(({ url }, response) => {
    const [type, body] = answers[url] ?? ["application/json", missing];
    response.writeHead(url in answers ? 200 : 404, { "Content-Type": type }).end(body);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `oci://127.0.0.1:${server.address().port}/policy`;
}
