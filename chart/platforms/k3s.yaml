# k3s. Untested: written from the platform's documentation.
#
# k3s ships a RuntimeClass named nvidia whether or not a node has the toolkit; Kerf leaves it be and
# takes it off GPU pods. Servers often hold the GPU, so the agent tolerates their usual taints.
agent:
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists }
    - { key: CriticalAddonsOnly, operator: Exists }
    - { key: node-role.kubernetes.io/control-plane, operator: Exists }
controller:
  replicas: 1
