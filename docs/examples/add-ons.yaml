# On each cluster the metrics server comes first, and no cluster waits for another.
# At most ten syncs run at once, and two on any one cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: winnow-config
data:
  max-inflight-syncs: "10"
  max-inflight-syncs-per-cluster: "2"
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: metrics-server
spec:
  generators:
    - clusters: {}
  template:
    metadata:
      name: "metrics-server-{{nameNormalized}}"
      labels: {add-on: metrics-server}
      annotations:
        winnow/sync: auto-prune
    spec:
      project: default
      source: {repoURL: "https://git.example.com/org/fleet.git", targetRevision: main, path: metrics-server}
      destination: {server: "{{server}}", namespace: kube-system}
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: add-ons
spec:
  generators:
    - matrix:
        generators:
          - clusters: {}
          - list:
              elements: [{addOn: cert-manager}, {addOn: external-dns}, {addOn: ingress}]
  template:
    metadata:
      name: "{{addOn}}-{{nameNormalized}}"
      annotations:
        winnow/sync: auto-prune
        winnow/depends-on-selector: add-on=metrics-server
    spec:
      project: default
      source: {repoURL: "https://git.example.com/org/fleet.git", targetRevision: main, path: "add-ons/{{addOn}}"}
      destination: {server: "{{server}}", namespace: "{{addOn}}"}
      syncPolicy:
        syncOptions: [CreateNamespace=true]
