{{- $settings := deepCopy .Values.settings }}
{{- if .Values.syncGate }}
{{- $_ := set $settings "sync-gate" "true" }}
{{- end }}
{{- if .Values.teardownGuard }}
{{- $_ := set $settings "teardown-guard" "true" }}
{{- end -}}
# winnow watches this through the API, so a change needs no restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: winnow-config
  {{- include "winnow.meta" . | nindent 2 }}
{{- with $settings }}
data:
  {{- range $key, $value := . }}
  {{ $key }}: {{ ternary (int64 $value) $value (kindIs "float64" $value) | quote }}
  {{- end }}
{{- end }}
