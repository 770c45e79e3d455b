"""Python imports this module at start-up, if its directory is on PYTHONPATH."""

import simulated_cuda

simulated_cuda.enable()
