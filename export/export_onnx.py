"""python export/export_onnx.py RUN --out BUNDLE [--int8]"""

from mt_dist.cli.main import main

if __name__ == "__main__":
    main("export")
