// Package devicecheck finds out whether fencing would work, before it is
// needed. It only ever asks a device for its status.
package devicecheck

import (
	"context"
	"fmt"
	"time"

	"node-orchestrator.dev/orchestrator/actions/fence"
	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/devicesource"
)

// Checker reads fence devices through templates.
type Checker struct {
	Templates *informers.Cache[*fencing.FenceAgentsRemediationTemplate]
	Secrets   devicesource.Secrets
	Devices   *fence.Runner
}

// PoweredOff asks the node's device, through a FenceAgentsRemediationTemplate,
// whether the machine is off. It blocks for up to half a minute. An error means
// that there is no answer to trust, and says why; off is then false.
func (c *Checker) PoweredOff(ctx context.Context, templateNamespace, templateName, node string) (off bool, err error) {
	template := c.Templates.Get(templateNamespace + "/" + templateName)
	if template == nil {
		return false, fmt.Errorf("there is no FenceAgentsRemediationTemplate %s/%s", templateNamespace, templateName)
	}
	spec := &template.Spec.Template.Spec
	source, err := devicesource.Load(ctx, c.Secrets, devicesource.Request{
		Namespace: templateNamespace, Node: node, Spec: spec,
		Agent: spec.Agent, SharedSecret: devicesource.SharedSecretName(spec), NodeSecret: spec.NodeSecretNames[node],
	})
	if err != nil {
		return false, err
	}
	device, err := c.Devices.Resolve(ctx, source)
	if err != nil {
		return false, err
	}
	result := c.Devices.Run(ctx, fence.Command{Device: device, Action: fence.Status, Timeout: 15 * time.Second})
	if result.Outcome != fence.OK {
		return false, fmt.Errorf("reading the power state: %s", result.Output)
	}
	return result.Power == fence.PowerOff, nil
}
