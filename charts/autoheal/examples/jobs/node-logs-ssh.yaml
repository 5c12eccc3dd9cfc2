# A collectJob that prints the node's kernel log and journal over SSH. Its pod and its log are on another node, so
# they outlast the machine. It needs the Secret node-ssh and the user autoheal: see docs/recipes.md.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: node-logs-ssh
  namespace: autoheal-jobs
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
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534 # nobody, because ssh refuses a user who has no name
            fsGroup: 65534
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: ssh, secret: {secretName: node-ssh, defaultMode: 288}} # 0440
          containers:
            - name: main
              image: buildpack-deps:bookworm-scm # or any with sh and ssh
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: ssh, mountPath: /ssh, readOnly: true}
              command:
                - sh
                - -ec
                - |
                  exec ssh -i /ssh/key -o UserKnownHostsFile=/ssh/known_hosts -o StrictHostKeyChecking=yes \
                    -o BatchMode=yes -o ConnectTimeout=20 -l autoheal -- \
                    "${AUTOHEAL_NODE_IP:?the Node has no InternalIP}" \
                    'sudo dmesg; sudo journalctl --boot --no-pager --lines=10000'
