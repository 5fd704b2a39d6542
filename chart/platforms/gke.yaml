# Google Kubernetes Engine, Standard clusters. Untested: written from the platform's documentation.
#
# Give the node pool the label gke-no-default-nvidia-gpu-device-plugin=true, and install the driver
# with GKE's installer DaemonSet. The agent finds it under /home/kubernetes/bin/nvidia.
criticalPodsQuota: true
agent:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - { key: cloud.google.com/gke-accelerator, operator: Exists }
