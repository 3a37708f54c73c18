apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: flags, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedparameters:
        --ip: "{{.NodeName}}"
        --password: # warning: dropped
      nodeparameters:
        --ssl-insecure:
          a: ""
          b: "1"
          c: "true"
          d: "0"
          e: "false"
          f: maybe # error: is a flag
