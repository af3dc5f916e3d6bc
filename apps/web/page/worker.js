// Runs the simulator off the page's thread. The first message brings its WebAssembly, and each later one a request.

const progressMilliseconds = 80;

/** @param {WebAssembly.Module} wasm */
function instantiate(wasm) {
  let lastTold = 0;
  return createSimulator({
    /** @param {WebAssembly.Imports} imports @param {(instance: WebAssembly.Instance) => void} receive */
    instantiateWasm: (imports, receive) => WebAssembly.instantiate(wasm, imports).then(receive),
    /** @param {string} stage @param {number} share */
    onProgress(stage, share) {
      if (performance.now() - lastTold < progressMilliseconds) return;
      lastTold = performance.now();
      postMessage({ stage, share });
    },
  });
}

/** @param {Instance} instance @param {string} request @param {Uint8Array} bytes */
function callSimulator(instance, request, bytes) {
  const addresses = [instance.stringToNewUTF8(request), instance._malloc(bytes.length)];
  instance.HEAPU8.set(bytes, addresses[1]);
  addresses.push(instance._steptime_serve(addresses[0], addresses[1], bytes.length));
  const reply = instance.UTF8ToString(addresses[2]);
  for (const address of addresses) instance._free(address);
  return reply;
}

onmessage = ({ data: wasm }) => {
  const ready = instantiate(wasm);
  onmessage = async ({ data: { request, bytes } }) => {
    try {
      postMessage({ reply: callSimulator(await ready, request, bytes) });
    } catch (error) {
      postMessage({ crash: String(error) });
    }
  };
};
