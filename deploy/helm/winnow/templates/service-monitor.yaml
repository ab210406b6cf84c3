{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: winnow
  {{- include "winnow.monitoringMeta" . | nindent 2 }}
spec:
  # Gives job="winnow", which the alert WinnowDown looks for.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: winnow
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: 30s
{{- end }}
