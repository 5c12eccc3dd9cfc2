image: {repository: autoheal-kind, tag: test, pullPolicy: Never}
config:
  environment: kind
  nodes: {settleTime: 10s, rebootAfter: 20s, replaceAfter: never, stableAfter: 20s}
  providers:
    - driver: kind

# On the one node that has the Docker socket.
replicaCount: 1
nodeSelector:
  node-role.kubernetes.io/control-plane: ""
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
extraVolumes:
  - {name: docker, hostPath: {path: /host/docker.sock, type: Socket}}
extraVolumeMounts:
  - {name: docker, mountPath: /var/run/docker.sock}
