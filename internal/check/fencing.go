package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"node-orchestrator.dev/orchestrator/actions/fence"
	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
)

// devices judges the spec of a remediation or a template, node by node.
type devices struct {
	*judge
	o    *Object
	spec *fencing.FenceAgentsRemediationSpec
	base path
	// target is the node of a remediation, and empty for a template.
	target string
	// standIns says that the spec names no node, so that made-up ones are tried.
	standIns bool
	names    sets.Set[string]

	read readSecrets
	// absent and unread list the Secrets that do not exist, and those that may, with the field of the first.
	absent, unread     []string
	absentAt, unreadAt path
	why                error
	reviews            map[string]review
}

type review struct {
	fence.Review
	// sharedUnread and ownUnread say that a Secret which the spec names may add options.
	sharedUnread, ownUnread bool
	// partial counts the default shared Secret too.
	partial bool
}

func (j *judge) remediation(o *Object, cr *fencing.FenceAgentsRemediation) {
	d := devices{judge: j, o: o, spec: &cr.Spec, base: path{"spec"}, target: cmp.Or(cr.Annotations[fencing.NodeNameAnnotation], cr.Name)}
	if o.Object["spec"] == nil {
		j.at(Error, o, d.base, "the field is required", "add a spec with an agent and its parameters")
		return
	}
	if d.target == "" {
		j.at(Error, o, path{"metadata"}, "nothing names the node to fence", "name the object after it, or add the annotation "+fencing.NodeNameAnnotation)
		return
	}
	d.check()
}

func (j *judge) template(o *Object, t *fencing.FenceAgentsRemediationTemplate) {
	if o.Object["spec"] == nil {
		j.at(Error, o, path{"spec"}, "the field is required", "add spec.template.spec, with an agent and its parameters")
		return
	}
	d := devices{judge: j, o: o, spec: &t.Spec.Template.Spec, base: path{"spec", "template", "spec"}}
	d.check()
}

func namedNodes(spec *fencing.FenceAgentsRemediationSpec) sets.Set[string] {
	nodes := sets.KeySet(spec.NodeSecretNames)
	for _, byNode := range spec.NodeParameters {
		nodes.Insert(slices.Collect(maps.Keys(byNode))...)
	}
	return nodes
}

func (d *devices) check() {
	if _, _, _, err := remediation.Limits(*d.spec); err != nil {
		// The schema's word on a duration is enough.
		if field, _, _ := strings.Cut(err.Error(), " "); !d.o.invalid || field == "retrycount" {
			d.at(Error, d.o, d.base.to(field), err.Error(), "correct it, or remove it to get the default")
		}
	}
	if d.spec.RemediationStrategy == fencing.OutOfServiceTaint {
		if supported, err := d.world.supportsOutOfService(d.ctx); err == nil && !supported {
			d.at(Error, d.o, d.base.to("remediationStrategy"), "OutOfServiceTaint needs Kubernetes 1.26 or later", "use ResourceDeletion")
		}
	}
	d.checkNodeNames()
	if d.o.invalid && (!strings.Contains(d.spec.Agent, "fence_") || strings.Contains(d.spec.Agent, "/")) {
		return
	}
	d.names = namedNodes(d.spec)
	if len(d.spec.SharedParameters)+len(d.spec.NodeParameters) > maxOptions || len(d.names) > maxItems {
		d.at(Error, d.o, d.base, fmt.Sprintf("there are more than %d options or %d nodes, which is the limit", maxOptions, maxItems),
			"in nodeparameters, write the option first and the nodes under it")
		return
	}
	nodes := sets.List(d.names.Clone().Delete(d.target))
	if d.target != "" {
		nodes = slices.Insert(nodes, 0, d.target)
	}
	d.checkNodesExist(nodes)
	if d.standIns = len(nodes) == 0; d.standIns {
		// They are long, and differ throughout, for a template that slices the name.
		nodes = []string{strings.Repeat("1", 63), strings.Repeat("2", 63)}
	}
	d.read, d.reviews = readSecrets{}, map[string]review{}
	for _, node := range nodes {
		if d.stopped() {
			return
		}
		d.checkNode(node)
	}
	if len(d.absent) > 0 {
		d.at(d.missing, d.o, d.absentAt, "there is no Secret "+some(d.absent), "create it in this namespace, or correct the name; it is used as soon as it exists")
	}
	if len(d.unread) > 0 {
		d.unjudged(d.o, d.unreadAt, "Secret "+some(d.unread), d.why)
	}
	d.checkSharing(nodes)
}

func (d *devices) checkNodesExist(names []string) {
	nodes, err := d.world.nodes(d.ctx)
	if err != nil {
		return
	}
	unknown := sets.New(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isNodeName(name) })...)
	for _, node := range nodes {
		unknown.Delete(node.Name)
	}
	if unknown.Has(d.target) {
		d.at(Warning, d.o, path{"metadata", "name"}, "there is no node "+clip(d.target), "name the object after the node, or use the annotation "+fencing.NodeNameAnnotation)
	} else if names := sets.List(unknown); len(names) > 0 && d.target == "" {
		d.at(Warning, d.o, d.placeOf(names[0]), "there is no node "+some(names), "correct the name, or remove the entry if the node has gone")
	}
}

// placeOf is where the spec says something of a node alone.
func (d *devices) placeOf(node string) path {
	for _, option := range slices.Sorted(maps.Keys(d.spec.NodeParameters)) {
		if _, ok := d.spec.NodeParameters[option][node]; ok {
			return d.base.to("nodeparameters", option, node)
		}
	}
	return d.base.to("nodeSecretNames", node)
}
