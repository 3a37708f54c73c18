apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels:
    bottlerocket.aws/update-available: "true"
  annotations:
    bottlerocket.aws/action-wanted: reboot-update
    bottlerocket.aws/action-active: reboot-update
    bottlerocket.aws/action-state: busy
    bottlerocket.aws/update-available: "true"
    bottlerocket.aws/operator-version: 1.0.0-alpha
    node-orchestrator.dev/platform-version: 1.0.0-alpha+noop
    node-orchestrator.dev/os-version: 1.20.0
    node-orchestrator.dev/os-version-offered: 1.21.0
    node-orchestrator.dev/os-version-pinned: "1.21"
    node-orchestrator.dev/os-version-ordered: 1.21.0
    node-orchestrator.dev/reboot-boot-id: boot-1
    node-orchestrator.dev/agent-error: a refresh failed
    node-orchestrator.dev/agent-memory: '{"target":"1.21.0","activated":true,"earlierLock":"latest","reboot":{"by":"process","nodeBoot":"boot-1","kernelBoot":"kernel-1","called":true}}'
