# Each rule fires only once the automation has given up. Their waits outlast its own retries and escalations.
groups:
  - name: node-orchestrator
    rules:
      - alert: NodeOrchestratorMachineLeftOff
        expr: max(orchestrator_power_ons_stuck) > 0 or sum(increase(orchestrator_machines_left_off_total[30m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A machine that was fenced has not been powered on again
          runbook: docs/runbooks.md#a-machine-is-left-off
      - alert: NodeOrchestratorFencingFailed
        expr: max(orchestrator_machines{workflow="remediation", state=~"Failed|Invalid"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: A node could not be fenced, so its workloads are still bound to it
          runbook: docs/runbooks.md#fencing-has-failed
      - alert: NodeOrchestratorDomainHeld
        expr: max(orchestrator_domains_held) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Too many nodes of one failure domain are failing, so none of them is fenced
          runbook: docs/runbooks.md#a-domain-is-held
      - alert: NodeOrchestratorNodeQuarantined
        expr: max(orchestrator_nodes_quarantined) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node keeps failing, and is no longer fenced
          runbook: docs/runbooks.md#a-node-is-quarantined
      - alert: NodeOrchestratorRolloutHalted
        expr: max by (policy) (orchestrator_rollout_halted) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The rollout of policy {{ $labels.policy }} has halted after a failed update
          runbook: docs/runbooks.md#a-rollout-is-halted
      - alert: NodeOrchestratorBMCUnreachable
        expr: sum(orchestrator_device_findings{finding=~"Unreachable|LoginFailed"}) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: A fence device does not answer or refuses its login, so its node could not be fenced
          runbook: docs/runbooks.md#a-bmc-is-unreachable
      - alert: NodeOrchestratorNoLeader
        expr: (max(orchestrator_leader{job="node-orchestrator"}) or vector(0)) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so no failed node is fenced
          runbook: docs/runbooks.md#there-is-no-leader
