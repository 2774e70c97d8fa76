"""`python -m unprobe`."""

from unprobe.cli.main import main

if __name__ == "__main__":
    main()
