package update

import (
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/internal/phrase"
)

// This file translates between a Node and the machine's terms.

// ClaimLabel is on a Node while its record holds a claim, so that the ledger
// can be rebuilt without reading every Node.
const ClaimLabel = "node-orchestrator.dev/updating"

// longestVersion bounds what an agent can put into our records.
const longestVersion = 128

// Involved reports that a Node has an agent or a record. No other needs a pass.
func Involved(node *corev1.Node) bool { return recorded(node) || hasAgent(node) }

func recorded(node *corev1.Node) bool {
	_, found := node.Annotations[own.CheckpointAnnotation]
	return found
}

func hasAgent(node *corev1.Node) bool {
	_, optedIn := node.Labels[api.InterfaceVersionLabel]
	_, announced := node.Annotations[api.OperatorVersionAnnotation]
	_, answered := node.Annotations[api.ActiveAnnotation]
	return optedIn || announced || answered
}

// Read returns what a Node shows, except for its domain.
func Read(node *corev1.Node) machine.Node {
	a := node.Annotations
	_, ours := a[api.PlatformVersionAnnotation]
	_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
	n := machine.Node{
		Markers: machine.Markers{
			Wanted: machine.Action(a[api.WantedAnnotation]), Active: machine.Action(a[api.ActiveAnnotation]),
			Progress: machine.Progress(a[api.StateAnnotation]), Available: a[api.AvailableKey],
		},
		BootID: node.Status.NodeInfo.BootID, AgentError: a[api.AgentErrorAnnotation],
		Running: a[api.RunningVersionAnnotation], Offered: a[api.OfferedVersionAnnotation],
		Ready: kube.Ready(node), Cordoned: node.Spec.Unschedulable, Excluded: excluded, ControlPlane: kube.ControlPlane(node), Legacy: !ours,
	}
	if rest, is := strings.CutPrefix(node.Status.NodeInfo.OSImage, "Bottlerocket OS "); is && n.Running == "" {
		n.Running, _, _ = strings.Cut(rest, " ")
	}
	n.Running, n.Offered = phrase.Clip(n.Running, longestVersion), phrase.Clip(n.Offered, longestVersion)
	return n
}

// incompatible says why the node's agent must be sent nothing at all.
func incompatible(node *corev1.Node) machine.Obstacle {
	if !hasAgent(node) {
		return machine.Obstacle{Reason: "NoAgent", Message: "no agent has announced itself, and the node lacks the label " + api.InterfaceVersionLabel}
	}
	// Development builds, 1.0.0-zeta and 0.1.0-zeta, work with releases. An agent that gives no version is a v0.1 one.
	for _, marker := range []struct {
		key         string
		development bool
	}{{api.OperatorVersionAnnotation, false}, {api.PlatformVersionAnnotation, true}} {
		text := node.Annotations[marker.key]
		if text == "" {
			continue
		}
		if v, err := semver.NewVersion(text); err != nil || v.Major() != 1 && (!marker.development || v.Major() != 0 || v.Minor() == 0) {
			return machine.Obstacle{Reason: "IncompatibleAgent", Message: fmt.Sprintf("%s is %.40q, which this release cannot drive", marker.key, text)}
		}
	}
	return machine.Obstacle{}
}

// observing reports that the agent only says what is available. Comparing versions would ignore the suffix.
func observing(node *corev1.Node) bool {
	return strings.HasSuffix(node.Annotations[api.PlatformVersionAnnotation], "+noop") ||
		strings.HasSuffix(node.Annotations[api.OperatorVersionAnnotation], "+noop")
}

// patchOf spells a change in a Node's keys.
func patchOf(change machine.Change) Patch {
	p := Patch{Annotations: map[string]*string{}, Labels: map[string]*string{}, Unschedulable: change.Cordoned}
	m := change.Markers
	for key, value := range map[string]string{
		api.WantedAnnotation: string(m.Wanted), api.ActiveAnnotation: string(m.Active), api.StateAnnotation: string(m.Progress), api.AvailableKey: m.Available,
	} {
		if value != "" {
			p.Annotations[key] = &value
		}
	}
	if m.Available != "" {
		p.Labels[api.AvailableKey] = &m.Available
	}
	if change.Version != nil {
		p.Annotations[api.OrderedVersionAnnotation] = unlessEmpty(*change.Version)
	}
	if change.BootID != nil {
		p.Annotations[api.OrderedBootAnnotation] = unlessEmpty(*change.BootID)
		p.Annotations[api.TouchAnnotation] = nil // Every way out of a drain comes by here.
	}
	if change.Excluded != nil {
		p.Labels[corev1.LabelNodeExcludeBalancers] = flag(*change.Excluded)
	}
	return p
}

func unlessEmpty(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}

func flag(set bool) *string {
	if set {
		return new("true")
	}
	return nil
}
