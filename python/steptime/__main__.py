"""The `steptime` command."""

import os
import signal
import sys

from steptime import _core


def main() -> int:
    # Python would hear Ctrl-C only once the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.main([os.fsencode(word).decode(errors="replace") for word in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
