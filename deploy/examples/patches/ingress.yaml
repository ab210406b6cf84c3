# Adds winnow's two paths to the first host of Argo CD's own Ingress:
#
#   kubectl -n argocd patch ingress NAME --type json --patch-file deploy/examples/patches/ingress.yaml
#
# It is a Kustomize patch too. The paths go first, since some controllers take the first that matches.
# winnow's port speaks both HTTP and TLS, so the Ingress's backend protocol can stay as it is.
# With server.rootpath, put that before each path.
- op: add
  path: /spec/rules/0/http/paths/0
  value:
    path: /api/webhook
    pathType: Exact
    backend:
      service: {name: winnow, port: {name: http}}
# The status pages. Until public-status is on, winnow passes this on to argocd-server.
- op: add
  path: /spec/rules/0/http/paths/1
  value:
    path: /winnow
    pathType: Prefix
    backend:
      service: {name: winnow, port: {name: http}}
