package fence

import (
	"maps"
	"slices"
	"strings"

	"node-orchestrator.dev/orchestrator/actions/fence/internal/metadata"
)

const (
	maxValue = 8 << 10
	// maxInput keeps an agent's input well within a pipe's capacity.
	maxInput = 32 << 10
)

// origin is one of the places that a parameter can come from.
type origin struct {
	name            string
	secret, perNode bool
	place           Place
}

var (
	fromShared       = origin{name: "sharedparameters", place: InShared}
	fromNode         = origin{name: "nodeparameters", perNode: true, place: InPerNode}
	fromSharedSecret = origin{name: "the shared Secret", secret: true, place: InSharedSecret}
	fromNodeSecret   = origin{name: "the node's Secret", secret: true, perNode: true, place: InNodeSecret}
	fromPinned       = origin{name: "the options pinned at the start", perNode: true}
)

// param is one option's value for one node.
type param struct {
	metadata.Option
	key, value string
	origin     origin
}

// params is keyed by the option's current name.
type params map[string]param

func (ps params) sorted() []param {
	return slices.SortedFunc(maps.Values(ps), func(a, b param) int { return strings.Compare(a.Name, b.Name) })
}

// identifies says whether p may choose the machine. An unfamiliar option that
// differs by node is assumed to.
func (p param) identifies() bool {
	return isIdentity(p.Name) || p.origin.perNode && !isCredential(p.Name) && !tuningOption.MatchString(p.Name)
}

// merge combines the spec, the Secrets and the pinned options. It checks names but not values.
func merge(src Source, agent *metadata.Agent) (params, error) {
	own := map[string]string{}
	for key, byNode := range src.PerNode {
		if value, ok := byNode[src.Node]; ok {
			own[key] = value
		}
	}
	if !src.partial && (len(src.PerNode) > 0 || src.HasNodeSecrets) && len(own)+len(src.NodeSecret)+len(src.Pinned) == 0 {
		return nil, problemf(reasonNothingForNode, "neither nodeparameters nor a Secret in nodeSecretNames has anything for node %s", src.Node)
	}

	spec, secrets, pinned := params{}, params{}, params{}
	for _, layer := range []struct {
		into   params
		origin origin
		values map[string]string
	}{
		{spec, fromShared, src.Shared},
		{spec, fromNode, own},
		{secrets, fromSharedSecret, texts(src.SharedSecret)},
		{secrets, fromNodeSecret, texts(src.NodeSecret)},
		{pinned, fromPinned, src.Pinned},
	} {
		translated, err := translate(src, agent, layer.origin, layer.values)
		if err != nil {
			return nil, err
		}
		maps.Copy(layer.into, translated)
	}
	if len(pinned) > 0 {
		// Adding a plug or a port redirects a command as surely as changing one.
		maps.DeleteFunc(spec, func(_ string, p param) bool { return p.identifies() })
	}
	for _, p := range secrets.sorted() {
		if other, ok := spec[p.Name]; ok {
			return nil, other.blame(problemf(reasonInvalid, "option %s is set in both %s and %s", p.Long(), other.origin.name, p.origin.name))
		}
		spec[p.Name] = p
	}
	maps.Copy(spec, pinned)
	if len(spec) == 0 && !src.partial {
		return nil, problemf(reasonInvalid, "there are no parameters for node %s, in the spec or in a Secret", src.Node)
	}
	return spec, nil
}

// translate maps one origin's keys to the agent's options, and fills in the node's name.
func translate(src Source, agent *metadata.Agent, from origin, values map[string]string) (params, error) {
	out := params{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		option, ok := agent.Lookup(key)
		if !ok {
			return nil, param{key: key, origin: from}.blame(unknownOption(src.Agent, agent, from, key))
		}
		p := param{Option: option, key: key, value: values[key], origin: from}
		if len(p.value) > maxValue {
			return nil, p.invalid("is longer than 8 KiB")
		}
		if !from.perNode {
			if p.value, ok = expand(p.value, src.Node, isSecret(p.Name)); !ok {
				return nil, p.invalid("is not a valid template: use {{.NodeName}}, alone or with print, printf and slice")
			}
			p.origin.perNode = p.value != values[key]
		}
		if other, ok := out[p.Name]; ok && other.value != p.value {
			return nil, p.invalid("is given twice, under different names and with different values")
		}
		out[p.Name] = p
	}
	return out, nil
}

func unknownOption(name string, agent *metadata.Agent, from origin, key string) error {
	// A key such as "--password=x" holds a value, which must not be shown.
	if at := strings.IndexAny(key, "= \t\r\n"); at > 0 {
		return problemf(reasonUnknownOption, "the key that starts with %q in %s holds more than an option's name", clip(key[:at]), from.name)
	}
	key = clip(key)
	return problemf(reasonUnknownOption, "%s has no option %q (in %s); the nearest is %s", name, key, from.name, agent.Nearest(key).Long())
}

func (p param) invalid(why string) error {
	return p.blame(problemf(reasonInvalid, "option %s in %s %s", p.Long(), p.origin.name, why))
}

func texts(data map[string][]byte) map[string]string {
	out := make(map[string]string, len(data))
	for key, value := range data {
		out[key] = string(value)
	}
	return out
}
