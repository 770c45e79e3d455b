"""`python -m mt_dist` is the `mt-dist` command."""

from mt_dist.cli.main import main

if __name__ == "__main__":
    main()
