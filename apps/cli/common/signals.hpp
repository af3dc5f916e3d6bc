#pragma once

namespace steptime::cli {

/// For a program's `main`. A closed pipe or a limit on file size then fails the write, which is reported like any
/// other. Ctrl-C says so, and then ends the process by its signal, so that a shell's loop stops too.
void handle_signals();

}  // namespace steptime::cli
