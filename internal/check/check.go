package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"node-orchestrator.dev/orchestrator/actions/fence"
)

// Checker judges objects. It is safe for concurrent use.
type Checker struct {
	// Devices has the fence agents, and AgentDir is where it looks for them.
	Devices  *fence.Runner
	AgentDir string
}

// world is what lies around the objects under judgement. An error from it means
// that the answer is not known, which is never held against an object.
type world interface {
	// get returns nil for an object that does not exist.
	get(ctx context.Context, apiVersion, kind, namespace, name string) (*Object, error)
	list(ctx context.Context, apiVersion, kind, namespace string) ([]*Object, error)
	nodes(ctx context.Context) ([]*corev1.Node, error)
	// home is the orchestrator's namespace.
	home(ctx context.Context) (string, error)
	supportsOutOfService(ctx context.Context) (bool, error)
}

// judge is one check in progress.
type judge struct {
	Checker
	findings
	ctx   context.Context
	world world
	// missing is the severity of a reference to something that does not exist.
	missing Severity
	// admitting says that the agents here are the ones that will run, and that whoever asks may have no right to the Secrets.
	admitting bool
	secrets   map[*Object]*corev1.Secret
}

// Files judges manifests without a cluster. An error means that they could not be read, or are past a limit.
func (c Checker) Files(ctx context.Context, in Input) (Report, error) {
	sources, err := in.read()
	if err != nil {
		return Report{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, errTime)
	defer cancel()
	// The parsers and validators take no context, so they are left behind.
	var report Report
	done := make(chan error, 1)
	go func() {
		var err error
		report, err = c.sources(ctx, sources, in.Namespace)
		done <- err
	}()
	select {
	case err := <-done:
		return report, cmp.Or(err, context.Cause(ctx))
	case <-ctx.Done():
		return Report{}, context.Cause(ctx)
	}
}

func (c Checker) sources(ctx context.Context, sources []source, namespace string) (Report, error) {
	crds, err := definitions()
	if err != nil {
		return Report{}, err
	}
	given := files{}
	j := &judge{Checker: c, ctx: ctx, world: given, missing: Error}
	var ours []*Object
	total, spent := 0, &budget{}
	for _, s := range sources {
		p := parser{findings: &j.findings, budget: spent, file: s.name}
		p.parse(s.text)
		if p.err != nil {
			return Report{}, fmt.Errorf("%s: %w", s.name, p.err)
		}
		total += len(p.objects)
		for _, o := range p.objects {
			if j.stopped() {
				break
			}
			k, exact, near := kindOf(o.GetAPIVersion(), o.GetKind())
			if metadata, ok := o.Object["metadata"].(map[string]any); ok && metadata["namespace"] == nil && namespace != "" {
				metadata["namespace"] = namespace
			}
			if near {
				j.misspelt(o, nil, o.GetAPIVersion(), o.GetKind(), k)
			}
			if exact {
				j.checkSchema(ctx, o, k, crds[k.name])
			}
			if exact || near {
				ours = append(ours, o)
			}
			given.add(o)
		}
	}
	if total == 0 && len(j.all) == 0 {
		return Report{}, errors.New("the input holds no objects")
	}
	j.judge(ours...)
	return j.report(len(ours), total-len(ours)), nil
}

func (j *judge) stopped() bool { return j.full || j.ctx.Err() != nil }

func (j *judge) judge(objects ...*Object) {
	for _, o := range objects {
		if k, exact, _ := kindOf(o.GetAPIVersion(), o.GetKind()); exact && !o.shapeless && !j.stopped() {
			k.rules(j, o)
		}
	}
}

// need returns the object that the field at refers to, or says why there is none.
func (j *judge) need(o *Object, at path, apiVersion, kind, namespace, name string) *Object {
	found, err := j.world.get(j.ctx, apiVersion, kind, namespace, name)
	what := clip(kind) + " " + qualified(clip(namespace), clip(name))
	if err != nil {
		j.unjudged(o, at, what, err)
	} else if found == nil {
		j.at(j.missing, o, at, what+" does not exist", "create it, or correct the name; it is used as soon as it exists")
	}
	return found
}

func (j *judge) unjudged(o *Object, at path, what string, why error) {
	if errors.Is(why, errNotGiven) {
		j.at(Note, o, at, "not in the input, and so not judged: "+what, "give it too, or run the check without -f once it is applied")
	} else {
		j.at(Note, o, at, fmt.Sprintf("not judged: %s: %v", what, why), "run the check as somebody who may read it")
	}
}
