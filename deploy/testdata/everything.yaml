# Sets every optional part of the chart.
imagePullSecrets: [{name: pull}]
settings: {mode: shadow, max-inflight-refreshes: 1000000, repo-aliases: "https://a.example.com/r=https://b.example.com/r"}
extraArgs: [--poll-interval=30s]
extraEnv: [{name: WINNOW_LOGFORMAT, value: text}]
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /etc/redis-ca}]
argocdRedis: {url: "rediss://argocd-redis:6379", username: winnow, caSecret: {name: redis-tls}}
replicas: 3
redis: {url: "redis://argocd-redis:6379", networkPolicy: true}
anyNamespace: true
syncGate: true
teardownGuard: true
monitoring: {serviceMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}
serviceAccountAnnotations: {azure.workload.identity/client-id: example}
podAnnotations: {example.com/note: "1"}
podLabels: {team: platform}
priorityClassName: system-cluster-critical
tolerations: [{key: dedicated, operator: Exists}]
