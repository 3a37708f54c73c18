package fence

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"node-orchestrator.dev/orchestrator/actions/fence/internal/metadata"
)

// maxFaults bounds the work on one Source, each of whose faults costs a pass.
const maxFaults = 20

// Place is the field of a Source that holds an option. Zero means none.
type Place int

// The places.
const (
	InShared Place = iota + 1
	InPerNode
	InSharedSecret
	InNodeSecret
)

// Fault is a Problem, and the key that causes it if one does.
type Fault struct {
	Reason, Message string
	Place           Place
	Key             string
}

// Review is what can be said of a Source without its device.
type Review struct {
	// Agent, if set, says why the agent's metadata cannot be had. The rest then
	// holds only what is true of every agent.
	Agent *Problem
	// Faults would each make Resolve or the agent fail.
	Faults []Fault
	// Device is set if there are no faults. It cannot be run.
	Device Device
	// Identified says that some option chooses the machine, and FromSecret that a Secret has such an option.
	Identified, FromSecret bool
	// OwnAddress says that the agent is for devices that switch a single machine.
	OwnAddress bool
}

// Review is Resolve for somebody who is correcting a manifest: it waits for the
// metadata, and goes on after a fault. partial says that a Secret could not be
// read, so that no option counts as missing. The error is the context's.
func (r *Runner) Review(ctx context.Context, src Source, partial bool) (Review, error) {
	var review Review
	agent, err := r.describe(ctx, src.Agent)
	for errors.Is(err, ErrLoading) {
		err = r.catalog.await(ctx, src.Agent)
		if err == nil {
			agent, err = r.describe(ctx, src.Agent)
		}
	}
	if errors.As(err, &review.Agent) {
		agent = imagine(src)
	} else if err != nil {
		return review, err
	}
	_, review.OwnAddress = agent.Option("port_as_ip")

	for src.partial = partial; len(review.Faults) < maxFaults; src.partial = true {
		device, err := r.resolve(src, agent)
		if problem, ok := errors.AsType[*Problem](err); ok {
			review.Faults = append(review.Faults, Fault{problem.Reason, problem.Message, problem.place, problem.key})
			if problem.place == 0 {
				break
			}
			src = src.without(problem.place, problem.key)
			continue
		}
		if len(review.Faults) > 0 {
			break
		}
		// The metadata calls the address optional, because one of these can take its place.
		if v := device.plan().values; review.OwnAddress && review.Agent == nil && !partial && v["ip"]+v["plug"]+v["target"]+v["managed"] == "" {
			review.Faults = []Fault{{Reason: reasonInvalid, Message: src.Agent + ": option --ip is required"}}
			break
		}
		device.plan = nil
		review.Device = device
		review.Identified, review.FromSecret = device.Address != identity{}.address(), strings.Contains(device.Address, hiddenPart)
		break
	}
	return review, nil
}

// imagine describes an agent that has just the options of src.
func imagine(src Source) *metadata.Agent {
	agent := &metadata.Agent{
		Actions: []string{"on", "off", "reboot", "status"},
		Options: []metadata.Option{{Name: "action", Aliases: []string{"-o", "--action"}}},
	}
	known, own := map[string]bool{"action": true}, map[string]string{}
	for key, byNode := range src.PerNode {
		if value, ok := byNode[src.Node]; ok {
			own[key] = value
		}
	}
	// The value that wins comes first.
	for _, values := range []map[string]string{texts(src.NodeSecret), texts(src.SharedSecret), own, src.Shared} {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			option := metadata.Option{Name: strings.ReplaceAll(strings.TrimLeft(key, "-"), "-", "_"), Aliases: []string{key}}
			if known[option.Name] || key == "-o" || strings.ContainsAny(key, "= \t\r\n") {
				continue
			}
			// Any empty value may be a flag's.
			if option.Name != "ip" && !isCredential(option.Name) && values[key] == "" {
				option.Kind = metadata.Flag
			}
			agent.Options, known[option.Name] = append(agent.Options, option), true
		}
	}
	return agent
}

func (s Source) without(place Place, key string) Source {
	switch place {
	case InShared:
		s.Shared = omit(s.Shared, key)
	case InPerNode:
		s.PerNode = omit(s.PerNode, key)
	case InSharedSecret:
		s.SharedSecret = omit(s.SharedSecret, key)
	case InNodeSecret:
		s.NodeSecret = omit(s.NodeSecret, key)
	}
	return s
}

func omit[V any](from map[string]V, key string) map[string]V {
	rest := maps.Clone(from)
	delete(rest, key)
	return rest
}

// blame notes in a Problem that p causes it.
func (p param) blame(err error) error {
	if problem, ok := errors.AsType[*Problem](err); ok {
		problem.place, problem.key = p.origin.place, p.key
	}
	return err
}

// namedIn returns the option that a driver's error is about, or the zero param.
func (ps params) namedIn(err error, agent *metadata.Agent) param {
	if strings.HasSuffix(err.Error(), " required") {
		return param{}
	}
	option, _ := agent.Lookup(regexp.MustCompile(`--[\w-]+`).FindString(err.Error()))
	return ps[option.Name]
}

// assumeRequired stands in for what a built-in driver needs, and an unread Secret may hold.
func assumeRequired(values map[string]string) {
	for _, name := range []string{"ip", "username", "password"} {
		values[name] = cmp.Or(values[name], "unknown")
	}
}
