# Install the chart into Argo CD's namespace, once: its objects have fixed names.

image:
  repository: winnow
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# argocd-server, as a URL or as host:port. With no scheme, winnow follows
# server.insecure in argocd-cmd-params-cm.
upstream: argocd-server:80

# The keys of the ConfigMap winnow-config, such as `mode: shadow`. They apply without a restart.
settings: {}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# More than one replica needs redis.url, or each repeats the work of the others.
replicas: 1

redis:
  # Argo CD's own is redis://argocd-redis:6379. Empty: state stays in memory.
  url: ""
  # An empty name means no password.
  passwordSecret:
    name: argocd-redis
    key: auth
  # Admit winnow to Argo CD's Redis. Set it only if a NetworkPolicy already guards that Redis.
  networkPolicy: false

# Grant access to Applications and ApplicationSets in every namespace.
anyNamespace: false

# Refuse to delete an Application that has dependents. Needs Kubernetes 1.30.
teardownGuard: false

networkPolicy: true

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard loader.
  dashboard: false
  # Labels by which Prometheus selects the ServiceMonitor and the rules.
  labels: {}

cache:
  # The size of the Git mirrors, and of their volume, which needs room for a fetch on top.
  size: 2Gi
  volumeSize: 4Gi

resources:
  requests:
    cpu: 50m
    memory: 192Mi
  limits:
    memory: 1Gi

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: winnow
