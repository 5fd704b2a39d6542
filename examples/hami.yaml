# HAMi's words: 3000 MiB, and 30% of the card's time as both share and cap.
apiVersion: v1
kind: Pod
metadata:
  name: hami
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/kerf-workload:dev
      command: [nvidia-smi]
      resources:
        limits:
          nvidia.com/gpu: 1
          nvidia.com/gpumem: 3000
          nvidia.com/gpucores: 30
