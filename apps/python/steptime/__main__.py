"""The `steptime` command."""

import os
import sys

from steptime import _core, _pytorch_commands


def main() -> int:
    if sys.argv[1:] and sys.argv[1] in _pytorch_commands.NAMES:
        return _pytorch_commands.main(sys.argv[1:])
    return _core.main([os.fsencode(word).decode(errors="replace") for word in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
