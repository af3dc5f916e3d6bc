// Emscripten links this function into the simulator, for main.cpp to call.
/* global addToLibrary, Module, UTF8ToString */
addToLibrary({
  steptime_progress__deps: ["$UTF8ToString"],
  steptime_progress: (stage, letters, share) => Module.onProgress(UTF8ToString(stage, letters), share),
});
