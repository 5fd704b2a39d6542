{{- if .Values.criticalPodsQuota }}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "kerf.metadata" (list . "critical-pods") | nindent 2 }}
spec:
  hard: { pods: "100k" }
  scopeSelector:
    matchExpressions:
      - { scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical] }
{{- end }}
