# winnow inside argocd-server's pods. Use it on Argo CD's manifests, in place of
# the base, and list it before winnow's other components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - config.yaml
  - services.yaml
patches:
  # Naming no target makes the build fail when there is no argocd-server.
  - path: argocd-server.yaml
