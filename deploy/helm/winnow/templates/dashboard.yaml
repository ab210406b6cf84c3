{{- if .Values.monitoring.dashboard }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: winnow-dashboard
  {{- include "winnow.meta" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  winnow.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
