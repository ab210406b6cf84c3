# The operator first, then the database that needs its CRDs, then the shop, whose
# PreSync migration runs again after each sync of the database.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: postgres-operator
  annotations:
    winnow/sync: auto
spec:
  project: default
  source: {repoURL: "https://git.example.com/org/fleet.git", targetRevision: main, path: postgres-operator}
  destination: {name: in-cluster, namespace: postgres-operator}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: database
  annotations:
    winnow/sync: auto
    winnow/depends-on: postgres-operator
spec:
  project: default
  source: {repoURL: "https://git.example.com/org/fleet.git", targetRevision: main, path: database}
  destination: {name: in-cluster, namespace: shop}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  annotations:
    winnow/sync: auto-prune
    winnow/depends-on: database
    winnow/resync: "true"
spec:
  project: default
  source: {repoURL: "https://git.example.com/org/fleet.git", targetRevision: main, path: shop}
  destination: {name: in-cluster, namespace: shop}
