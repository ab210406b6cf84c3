{{- define "argo-cd.namespace" }}{{ .Release.Namespace }}{{ end }}
{{- define "argo-cd.redis.server" }}{{ .Release.Name }}-redis:6379{{ end }}
{{- $server := .Files.Get "argocd-server.yaml" | fromYaml }}
{{- $pod := $server.spec.template.spec }}
{{- $_ := set $pod "containers" (concat $pod.containers (tpl (toYaml .Values.server.extraContainers) . | fromYamlArray)) }}
{{- $_ := set $pod "volumes" (concat $pod.volumes .Values.server.volumes) }}
{{ toYaml $server }}
{{- range .Values.extraObjects }}
---
{{ tpl (toYaml .) $ }}
{{- end }}
