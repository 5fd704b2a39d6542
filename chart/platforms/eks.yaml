# Amazon EKS. Untested: written from the platform's documentation.
#
# Use the accelerated AL2023 image, which has the driver and no device plugin. Bottlerocket runs a
# device plugin of its own; turn that off, or the agent will report it and stand aside.
agent:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - { key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate, auto] }
# With a pod network other than the VPC's, the control plane cannot reach pods. Then also set
# controller.hostNetwork to true and webhook.port to a free port, such as 10260.
