{{- /* A template, not a file under crds/, because Helm never upgrades those. */ -}}
{{ .Files.Get "files/gpunodes.yaml" }}
