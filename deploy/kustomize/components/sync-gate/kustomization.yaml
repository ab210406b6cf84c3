# Hold the auto-sync of an app with an ordering annotation until its dependencies are ready.
# Needs Kubernetes 1.30. Works with the base and with the sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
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
        sync-gate: "true"
