"""Replace NCCL by gloo."""

from torch import distributed


def replace_nccl():
    init_process_group = distributed.init_process_group

    def init_gloo_group(backend=None, *args, **kwargs):
        """As with NCCL, a collective on a CPU tensor finds no backend."""
        init_process_group("cuda:gloo" if backend == "nccl" else backend, *args, **kwargs)

    distributed.init_process_group = init_gloo_group
