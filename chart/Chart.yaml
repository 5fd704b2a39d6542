apiVersion: v2
name: kerf
description: Shares NVIDIA GPUs among pods.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.18.0-0"
keywords: [gpu, nvidia, scheduler]
