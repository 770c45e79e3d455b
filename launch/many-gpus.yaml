# One process for each GPU of one machine, over NCCL. Pass --num_processes for another count.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 8
main_process_port: 0
mixed_precision: "no"  # counts as unset: train.precision decides
