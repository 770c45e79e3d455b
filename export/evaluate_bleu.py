"""python export/evaluate_bleu.py MODEL... --source FILE --reference FILE"""

from mt_dist.cli.main import main

if __name__ == "__main__":
    main("evaluate")
