"""accelerate launch train.py [--config NAME|FILE] [--run-dir DIR] [key=value ...]"""

from mt_dist.cli.main import main

if __name__ == "__main__":
    main("train")
