# Four pods for one 80Gi card. Three fit, and `train` waits until there is room for it.
#
#   kubectl create configmap app --from-file examples/app.py
#   kubectl apply -f examples/share-one-card.yaml
#
# The image is the test cluster's. On any other cluster, use one with Python and glibc.
apiVersion: v1
kind: Pod
metadata:
  name: chat
spec:
  automountServiceAccountToken: false
  containers:
    - name: app
      image: localhost/kerf-workload:dev
      command: [python3, /app/app.py, --hold]
      resources:
        limits:
          kerf.dev/memory: 10Gi
      volumeMounts: [{ name: app, mountPath: /app }]
  volumes: [{ name: app, configMap: { name: app } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: embed
spec:
  automountServiceAccountToken: false
  containers:
    - name: app
      image: localhost/kerf-workload:dev
      command: [python3, /app/app.py, --hold]
      resources:
        limits:
          kerf.dev/memory: 20Gi
      volumeMounts: [{ name: app, mountPath: /app }]
  volumes: [{ name: app, configMap: { name: app } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook
spec:
  automountServiceAccountToken: false
  containers:
    - name: app
      image: localhost/kerf-workload:dev
      command: [python3, /app/app.py, --hold]
      resources:
        limits:
          kerf.dev/memory: 40Gi
      volumeMounts: [{ name: app, mountPath: /app }]
  volumes: [{ name: app, configMap: { name: app } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  automountServiceAccountToken: false
  containers:
    - name: app
      image: localhost/kerf-workload:dev
      command: [python3, /app/app.py, --hold]
      resources:
        limits:
          kerf.dev/memory: 30Gi
      volumeMounts: [{ name: app, mountPath: /app }]
  volumes: [{ name: app, configMap: { name: app } }]
