"""`accelerate launch -m mt_dist.train` is `train.py` for an installed package."""

from mt_dist.cli.main import main

if __name__ == "__main__":
    main("train")
