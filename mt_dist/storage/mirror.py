"""An output directory with the layout of an input directory."""

import os
import shutil
import stat
from pathlib import Path

from mt_dist.errors import InputError
from mt_dist.storage.files import atomic_path
from mt_dist.storage.outputs import check_output_path


class Mirror:
    """Lists and checks every path on construction, and writes nothing until a method is called.

    `files`, `links` and `directories` are relative. The output may lie within the input.
    """

    def __init__(self, input_directory: Path, output_directory: Path, *inputs: Path | None) -> None:
        self._input_root, self._output_root = input_directory.resolve(), output_directory.resolve()
        if self._output_root.exists() and not self._output_root.is_dir():
            raise InputError(f"{output_directory} is a file, and the output must be a directory")
        self.files: list[Path] = []
        self.links: list[Path] = []
        self.directories: list[Path] = []
        self._list_entries()

        input_paths = {self._input_root / path for path in [*self.files, *self.links]}
        destinations = [(self._output_root / path).resolve() for path in self.files]
        destinations += [(self._output_root / x.parent).resolve() / x.name for x in self.links]
        for destination in destinations:
            if destination in input_paths:
                raise InputError(
                    f"{destination} is also an input, and would be lost: write to another directory"
                )
            if not destination.is_symlink():
                check_output_path(destination, *inputs)

    def create_layout(self) -> None:
        """Create the directories and the symbolic links. A link is never followed."""
        self._output_root.parent.mkdir(parents=True, exist_ok=True)
        for path in self.directories:
            (self._output_root / path).mkdir(self._get_mode(path) | stat.S_IRWXU, exist_ok=True)
        for path in self.links:
            target = Path(os.path.realpath(self._input_root / path))
            if target.is_relative_to(self._input_root):
                target = target.relative_to((self._input_root / path).parent, walk_up=True)
            (self._output_root / path).unlink(missing_ok=True)
            (self._output_root / path).symlink_to(target)

    def write_file(self, path: Path, content: bytes | None = None) -> None:
        """Write `content`, or else a copy of the input file, with the input file's permissions."""
        with atomic_path(self._output_root / path) as temporary_path:
            temporary_path.touch(self._get_mode(path) | stat.S_IRUSR | stat.S_IWUSR)
            if content is None:
                shutil.copyfile(self._input_root / path, temporary_path)
            else:
                temporary_path.write_bytes(content)

    def _list_entries(self) -> None:
        pending = [Path()]
        while pending:
            self.directories.append(directory := pending.pop())
            for entry in sorted((self._input_root / directory).iterdir()):
                if entry.is_symlink():
                    self.links.append(directory / entry.name)
                elif entry.is_file():
                    self.files.append(directory / entry.name)
                elif entry.is_dir() and entry != self._output_root:
                    pending.append(directory / entry.name)

    def _get_mode(self, path: Path) -> int:
        return (self._input_root / path).stat().st_mode & 0o777
