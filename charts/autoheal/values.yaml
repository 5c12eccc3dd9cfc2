# The on/off switch. When off, the controller still runs: it starts nothing new, undoes its cordons, taints
# and app pauses, and keeps tracking a replacement that it has already requested.
enabled: true

# autoheal's config file, except for `enabled`, which is set above.
# With no provider and no Job, unhealthy nodes are tracked and reported, and nothing is done to them.
config: {}
  # environment: production
  # dryRun: true
  # nodes: {fenceAfter: never, rebootAfter: 15m, replaceAfter: 30m}
  # providers:
  #   - {driver: aws, settings: {region: eu-west-1}}
  # apps: {enabled: true}
  # notifications:
  #   - urlFile: /secrets/slack/url

image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: autoheal
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# [{name: SECRET}]
imagePullSecrets: []

# One replica leads and the others stand by, since the leader's own node may be the one that dies.
# Each needs a node of its own, so set 1 in a cluster of one node.
replicaCount: 2

# Existing Secrets to mount read-only: [{secretName: slack, mountPath: /secrets/slack}]
secretMounts: []
# The container's env and envFrom, for credentials and proxies. Name the API server in NO_PROXY.
extraEnv: []
extraEnvFrom: []
# More arguments for `autoheal run`.
extraArgs: []
# More volumes, and their mounts, as in a pod's spec.
extraVolumes: []
extraVolumeMounts: []
# A secret file in `config` that no mount provides fails the install. List here the files or folders
# that your image or an injector provides: [/opt/secrets]
unmountedPaths: []

serviceAccount:
  create: true
  # Empty: the release's full name. Required if create is false.
  name: ""
  # For workload identity, such as eks.amazonaws.com/role-arn. A change restarts the pods.
  annotations: {}

rbac:
  # Roles with just the rights that `config` needs.
  create: true
  # Let whoever has the `view` role in the whole cluster read incidents and the budget.
  aggregateToView: true

crds:
  # Install the CRDs, and upgrade them with the chart.
  enabled: true
  # Keep them, and so the history, when the release is uninstalled or pruned.
  keep: true

cleanup:
  # Run `autoheal cleanup` before an uninstall.
  enabled: true

# No CPU limit, since a throttled leader loses its Lease.
resources:
  requests:
    cpu: 50m
    memory: 160Mi
  limits:
    memory: 512Mi

priorityClass:
  # Create a class just below the system classes, which some clusters reserve for kube-system.
  create: true
# Use this existing class instead.
priorityClassName: ""

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# How long a pod stays on a node that is NotReady or unreachable. Kubernetes' own default is 300.
notReadyTolerationSeconds: 30
# Never tolerate everything: the pod would stay on a dead node.
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
nodeSelector:
  kubernetes.io/os: linux
# The rule that keeps the replicas on different nodes is added to it.
affinity: {}
# Empty: in different zones if possible.
topologySpreadConstraints: []
# The value Default avoids cluster DNS, which may be on the dead node, but it cannot resolve Services.
dnsPolicy: ClusterFirst

podLabels: {}
podAnnotations: {}
# These two meet the restricted Pod Security level. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

networkPolicy:
  enabled: false
  # Who may reach the metrics port, as a rule's `from`. Empty: anyone.
  ingressFrom: []
  # Egress rules, which must allow DNS, the API server, providers and receivers. Empty: no limit.
  egress: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  # Empty: the release's namespace.
  namespace: ""
  # The labels that your Prometheus selects, such as {release: kube-prometheus-stack}.
  labels: {}
  # At most 1m, because the alerts look two minutes back.
  interval: 30s
prometheusRule:
  enabled: false
  # Empty: the release's namespace.
  namespace: ""
  # The labels that your Prometheus selects.
  labels: {}
  # Where your copy of docs/alerts.md is served. Each alert links to its section.
  runbookUrl: ""
  # By name: {AutohealRepairHeld: {for: 1h, labels: {severity: info}}, AutohealOutage: {enabled: false}}
  alerts: {}

dashboard:
  # A ConfigMap for Grafana's sidecar.
  enabled: false
  # Empty: the release's namespace.
  namespace: ""
  # The labels that the sidecar selects, and annotations such as its folder.
  labels:
    grafana_dashboard: "1"
  annotations: {}

# For the names of the objects.
nameOverride: ""
fullnameOverride: ""
# Helm passes a parent chart's global values here. They are not used.
global: {}
