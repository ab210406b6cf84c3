# Puts a link to winnow's page on each app in Argo CD's UI. It needs public-status. Set the host, then:
#
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/examples/patches/argocd-cm.yaml
#
# It is a Kustomize patch too. It replaces application.links, so add any links that you already have.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  application.links: |
    - title: winnow
      description: Where this app stands, and why
      url: https://argocd.example.com/winnow/apps/{{.app.metadata.namespace}}/{{.app.metadata.name}}
