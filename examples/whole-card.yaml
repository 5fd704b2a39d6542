# A whole card with the bare driver, as with any device plugin.
apiVersion: v1
kind: Pod
metadata:
  name: whole-card
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [nvidia-smi]
      resources:
        limits:
          nvidia.com/gpu: 1
