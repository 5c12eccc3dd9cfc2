# A verifyJob: a pod on the node must reach a Service by its name, and read back from the disk what it wrote.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: burn-in
  namespace: autoheal-jobs
  annotations:
    autoheal.dev/run-on: node
spec:
  suspend: true
  schedule: "@yearly" # required, but not used
  jobTemplate:
    spec:
      activeDeadlineSeconds: 600
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          nodeSelector: {kubernetes.io/os: linux}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: disk, emptyDir: {}}
          containers:
            - name: main
              image: busybox:1.37
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: disk, mountPath: /disk}
              workingDir: /disk
              env:
                - {name: SERVICE_HOST, value: kubernetes.default.svc}
                - {name: SERVICE_PORT, value: "443"}
                - {name: MEGABYTES, value: "256"}
              command:
                - sh
                - -ec
                - |
                  fail() { echo "$1"; exit 1; }
                  # The network of a node that has just booted may need some time.
                  tries=0
                  until nc -w 5 "$SERVICE_HOST" "$SERVICE_PORT" < /dev/null; do
                    tries=$((tries + 1))
                    [ "$tries" -lt 12 ] || fail "The network cannot reach $SERVICE_HOST."
                    sleep 5
                  done
                  written=$(head -c $((MEGABYTES * 1048576)) /dev/urandom | tee data | sha256sum)
                  sync data || fail "The disk cannot be written."
                  found=$(dd if=data bs=1M iflag=direct status=none | sha256sum)
                  [ "$found" = "$written" ] || fail "The disk does not return what was written."
