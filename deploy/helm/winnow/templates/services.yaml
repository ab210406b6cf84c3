apiVersion: v1
kind: Service
metadata:
  name: winnow
  {{- include "winnow.meta" . | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: winnow
  # One port speaks both plain HTTP and TLS, so this Service can stand in for argocd-server's.
  ports:
    - name: http
      port: 80
      targetPort: winnow
    - name: https
      port: 443
      targetPort: winnow
---
# Apart from the Service above, so that exposing that one does not expose the metrics.
apiVersion: v1
kind: Service
metadata:
  name: winnow-metrics
  {{- include "winnow.meta" . | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: winnow
  ports:
    - name: metrics
      port: 8091
      targetPort: winnow-metrics
