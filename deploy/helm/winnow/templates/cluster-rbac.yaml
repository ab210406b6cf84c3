{{- if .Values.anyNamespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: winnow{{ include "winnow.suffix" . }}
  labels:
    app.kubernetes.io/name: winnow
rules:
  {{- include "winnow.appRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: winnow{{ include "winnow.suffix" . }}
  labels:
    app.kubernetes.io/name: winnow
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: winnow{{ include "winnow.suffix" . }}
subjects:
  - kind: ServiceAccount
    name: winnow
    namespace: {{ .Release.Namespace }}
{{- end }}
