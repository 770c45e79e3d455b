# Start the same command on every node, with --main_process_ip set to the first node and
# --machine_rank to this node's number. num_processes counts the GPUs of all nodes.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16
main_process_port: 29500
rdzv_backend: c10d  # it lets the nodes restart together, under --max_restarts
same_network: false
mixed_precision: "no"  # counts as unset: train.precision decides
