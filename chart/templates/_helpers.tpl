{{/* The labels that select one component's pods. Takes the component's name. */}}
{{- define "kerf.selector" -}}
app.kubernetes.io/name: kerf
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes a list: the root context, and the component's name. */}}
{{- define "kerf.labels" -}}
{{ include "kerf.selector" (last .) }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{/* Metadata for a component's namespaced objects. Takes the same list. */}}
{{- define "kerf.metadata" -}}
name: kerf-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "kerf.labels" . | nindent 2 }}
{{- end }}

{{- define "kerf.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
image: {{ printf "%s@%s" .repository .digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" .repository (.tag | default $.Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{/* What both pods' specs take from values. Takes the same list. */}}
{{- define "kerf.podSettings" -}}
{{- $values := index (first .).Values (last .) -}}
serviceAccountName: kerf-{{ last . }}
nodeSelector:
  {{- merge (dict) $values.nodeSelector (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") | toYaml | nindent 2 }}
{{- with $values.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with $values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A component's account, bound to the ClusterRole and the Role of its name. Takes the same list. */}}
{{- define "kerf.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kerf.metadata" . | nindent 2 }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: kerf-{{ last $ }}
  {{- if eq $kind "Role" }}
  namespace: {{ (first $).Release.Namespace | quote }}
  {{- end }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: kerf-{{ last $ }} }
subjects:
  - { kind: ServiceAccount, name: kerf-{{ last $ }}, namespace: {{ (first $).Release.Namespace | quote }} }
{{- end }}
{{- end }}
