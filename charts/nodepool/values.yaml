# An existing EC2NodeClass. Required.
nodeclass_ref: ""
# service, workstation-cpu, workstation-arm64 or workstation-gpu.
pool_type: service
# Every zone if empty.
availability_zone: ""
# spot or on-demand.
capacity_type: spot
# With commas between. Any if empty.
instance_categories: c,t,r
# With commas between. Any if empty.
instance_types: c5.xlarge,c5a.xlarge,c5ad.xlarge,c6a.xlarge,c7i-flex.xlarge
# The most vCPUs of all its nodes together.
cpu_limit: "16"
# The most memory of all its nodes together.
memory_limit: 32Gi
# 1 to 100; the higher wins. None if empty or 0.
weight: ""
# The fewest vCPUs that a node may have.
min_cpu: ""
