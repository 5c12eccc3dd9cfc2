# A collectJob that prints the node's journal and kernel log, from a pod on the node. That pod's log is lost with
# the machine unless you ship logs, so the kernel's last lines also go into the incident.
# For a silent node, use node-logs-ssh.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: node-logs
  namespace: autoheal-jobs
  annotations:
    autoheal.dev/run-on: node
spec:
  suspend: true
  schedule: "@yearly" # required, but not used
  jobTemplate:
    spec:
      activeDeadlineSeconds: 120
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          nodeSelector: {kubernetes.io/os: linux}
          hostPID: true
          hostNetwork: true # so that it starts while the pod network is down
          containers:
            - name: main
              image: busybox:1.37 # or any with sh and nsenter
              securityContext: {privileged: true}
              terminationMessagePolicy: FallbackToLogsOnError
              command:
                - sh
                - -c
                - |
                  printf 'Node %s: %s\n' "$AUTOHEAL_NODE" "$AUTOHEAL_FAULT"
                  dmesg
                  dmesg | tail -n 3 > /dev/termination-log
                  nsenter -t 1 -m -- journalctl --boot --no-pager --lines=10000
