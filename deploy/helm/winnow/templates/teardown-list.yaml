{{- if .Values.teardownGuard }}
# winnow fills this in. It has no data field here, so applying it again keeps what winnow wrote.
apiVersion: v1
kind: ConfigMap
metadata:
  name: winnow-teardown
  {{- include "winnow.meta" . | nindent 2 }}
{{- end }}
