// A link carries its scenarios after the #, which a browser sends to no server. They are gzipped JSON in base 64.

const linkVersion = 1;

/** @param {Shared} shared */
async function linkTo(shared) {
  const text = JSON.stringify({ version: linkVersion, ...shared });
  const packed = new Blob([text]).stream().pipeThrough(new CompressionStream("gzip"));
  const letters = Array.from(new Uint8Array(await new Response(packed).arrayBuffer()), (byte) => String.fromCharCode(byte));
  return `#scenario=${btoa(letters.join("")).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`;
}

/** @param {string} packed @returns {Promise<Shared>} */
async function readLink(packed) {
  const isJob = (/** @type {Job | undefined} */ job) =>
    typeof job?.text === "string" && job.files instanceof Object && Object.values(job.files).every((each) => typeof each === "string");
  const content = await Promise.resolve(packed).then(unpack).then((response) => response.json()).catch(() => null);
  if (content?.version > linkVersion) throw new Refusal({ key: "", message: "this link is from a newer version of steptime" });
  if (!isJob(content?.job) || (content.pinned && !isJob(content.pinned)))
    throw new Refusal({ key: "", message: "this link is damaged or cut off; ask for it again" });
  return content;
}
