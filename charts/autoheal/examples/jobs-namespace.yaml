# Keep nothing else here. Whoever can create a Job or edit a CronJob in this namespace can use each of its Secrets
# and ServiceAccounts, and at the privileged level can be root on any node. See "Rights" in docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: autoheal-jobs
  labels:
    # Only restart-kubelet and node-logs need privileged. Without them, set both to restricted.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
