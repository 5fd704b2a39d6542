# 10Gi of an A100 or H100, with a quarter of its time guaranteed and up to half while it is idle.
apiVersion: v1
kind: Pod
metadata:
  name: compute-share
  annotations:
    kerf.dev/compute-limit: "50"
    kerf.dev/models: A100,H100
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [nvidia-smi]
      resources:
        limits:
          kerf.dev/memory: 10Gi
          kerf.dev/compute: 25
