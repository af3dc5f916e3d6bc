#pragma once

namespace steptime::cli {

/// Call this from a program's `main`. A closed pipe or a limit on file size then fails the write, which is reported
/// like any other failed write. Ctrl-C prints a message and then ends the process by SIGINT, so that a shell's loop
/// stops too.
void handle_signals();

}  // namespace steptime::cli
