# Two processes on CPU cores, over gloo. Without MPI, accelerate's MULTI_CPU runs only one, so this
# borrows its multi-GPU launcher. Where there are GPUs, also set ACCELERATE_USE_CPU=true.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_port: 0
mixed_precision: "no"  # counts as unset: train.precision decides
