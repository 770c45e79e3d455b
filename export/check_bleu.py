"""python export/check_bleu.py RUN BUNDLE"""

from mt_dist.cli.main import main

if __name__ == "__main__":
    main("check")
