apiVersion: apps/v1
kind: Deployment
metadata:
  name: winnow
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: winnow
          env:
            - name: WINNOW_REDIS_URL
              value: redis://argocd-redis:6379
            - name: WINNOW_REDIS_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: argocd-redis
                  key: auth
                  optional: true
