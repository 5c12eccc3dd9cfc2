# A fixJob that restarts containerd and the kubelet, from a pod on the node. Running containers stay up.
# Both must still be able to start a pod. For a silent node, use restart-kubelet-ssh.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: restart-kubelet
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
              image: busybox:1.37 # or any with nsenter
              securityContext: {privileged: true}
              terminationMessagePolicy: FallbackToLogsOnError
              command: [nsenter, -t, "1", -m, --, systemctl, restart, containerd, kubelet]
