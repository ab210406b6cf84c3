# Decide and record, write nothing, and forward every webhook to Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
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
        mode: shadow
