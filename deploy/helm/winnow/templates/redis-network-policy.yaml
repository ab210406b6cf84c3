{{- if .Values.redis.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: winnow-redis
  {{- include "winnow.meta" . | nindent 2 }}
spec:
  podSelector:
    matchExpressions:
      - key: app.kubernetes.io/name
        operator: In
        values: [argocd-redis, argocd-redis-ha-haproxy]
  policyTypes: [Ingress]
  ingress:
    - from:
        # Argo CD's own clients are listed too: were this the only policy on Redis, it would shut them out.
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [winnow, argocd-server, argocd-repo-server, argocd-application-controller]
      ports:
        - port: 6379
{{- end }}
