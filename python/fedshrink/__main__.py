import sys

from fedshrink.cli import main

if __name__ == "__main__":
    sys.exit(main())
