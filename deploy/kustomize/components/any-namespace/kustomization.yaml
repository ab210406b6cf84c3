# For the base, when Argo CD's application.namespaces is set.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - cluster-rbac.yaml
