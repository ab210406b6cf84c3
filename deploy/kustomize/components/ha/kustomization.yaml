# For the base: two replicas that act as one through Argo CD's Redis.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - disruption-budget.yaml
patches:
  - path: deployment.yaml
    target:
      kind: Deployment
      name: winnow
