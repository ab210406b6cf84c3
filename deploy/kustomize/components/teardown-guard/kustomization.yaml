# Refuse to delete an Application while others depend on it. Needs Kubernetes 1.30.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - list.yaml
  - policy.yaml
configurations:
  - namespace-fields.yaml
patches:
  - target:
      kind: ConfigMap
      name: winnow-config
    patch: |-
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: winnow-config
      data:
        teardown-guard: "true"
