# TensorFusion's words: 4Gi, and whatever part of the card gives 20 TFLOPS.
apiVersion: v1
kind: Pod
metadata:
  name: tensorfusion
  labels:
    tensor-fusion.ai/enabled: "true"
  annotations:
    tensor-fusion.ai/vram-limit: 4Gi
    tensor-fusion.ai/tflops-limit: "20"
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [nvidia-smi]
