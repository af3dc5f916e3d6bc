// What the page asks of the simulator, as JSON in and JSON out. It has no disk and one thread, and knows nothing of
// Emscripten, so it is linted with the rest. page/protocol.d.ts gives the types of the requests and replies.
#pragma once

#include <string>
#include <string_view>

#include "core/progress.hpp"

namespace steptime::web {

/// `bytes` is the content of a file that the request is about. A failure is a reply too, which has an `error`.
std::string serve(std::string_view request, std::string bytes = {}, const Progress& progress = {});

}  // namespace steptime::web
