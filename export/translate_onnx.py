"""python export/translate_onnx.py BUNDLE [-i FILE] [-o FILE] [--beam K]"""

from mt_dist.cli.main import main

if __name__ == "__main__":
    main("translate")
