"""The `steptime` command."""

import os
import sys

from steptime import _core


def main() -> int:
    return _core.main([os.fsencode(word).decode(errors="replace") for word in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
