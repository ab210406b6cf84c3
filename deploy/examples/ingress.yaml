# A second Ingress that sends webhooks and the status pages to winnow, and leaves the rest of the host
# to Argo CD's own. Not every controller merges two Ingresses for one host, so prefer patches/ingress.yaml.
# Give it that Ingress's class, host and certificate. With server.rootpath, put that before each path.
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
          # Until public-status is on, winnow passes this on to argocd-server.
          - path: /winnow
            pathType: Prefix
            backend:
              service:
                name: winnow
                port:
                  name: http
