# Sends webhooks and the status pages to winnow. Both matches win over the shorter prefix in Argo CD's own route.
# Give it that route's Gateway and host. With server.rootpath, put that before each path.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: winnow
  namespace: argocd
spec:
  parentRefs:
    - name: example
  hostnames: [argocd.example.com]
  rules:
    - matches:
        - path:
            type: Exact
            value: /api/webhook
        # Until public-status is on, winnow passes this on to argocd-server.
        - path:
            type: PathPrefix
            value: /winnow
      backendRefs:
        - name: winnow
          port: 80
