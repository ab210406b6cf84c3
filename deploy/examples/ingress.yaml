# Sends webhooks to winnow and leaves the rest of the host to Argo CD's own Ingress.
# Give it that Ingress's class, host and certificate. With server.rootpath, put it before the path.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: winnow
  namespace: argocd
spec:
  ingressClassName: example
  tls:
    - hosts: [argocd.example.com]
      secretName: argocd-server-tls
  rules:
    - host: argocd.example.com
      http:
        paths:
          - path: /api/webhook
            pathType: Exact
            backend:
              service:
                name: winnow
                port:
                  name: http
