# Needs the Prometheus Operator's CRDs. Works with the base and with the sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - alerts.yaml
  - dashboard.yaml
