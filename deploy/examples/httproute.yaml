# Sends webhooks to winnow. An exact match wins over the prefix in Argo CD's own route.
# Give it that route's Gateway and host. With server.rootpath, put it before the path.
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
      backendRefs:
        - name: winnow
          port: 80
