package check

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// entry is a value, and the key or item that brings it in.
type entry struct{ key, value *yaml.Node }

// find returns the deepest entry on the way to a field, and whether that is the field itself.
func (o *Object) find(p path) (entry, bool) {
	found := entry{o.node, o.node}
	if o.node == nil {
		return found, false
	}
	for _, step := range p {
		var next entry
		if parent := resolved(found.value); parent.Kind == yaml.MappingNode {
			next = o.entriesOf(parent)[step]
		} else if i, err := strconv.Atoi(strings.Trim(step, "[]")); err == nil && i >= 0 && i < len(parent.Content) {
			next = entry{parent.Content[i], parent.Content[i]}
		}
		if next.key == nil {
			return found, false
		}
		found = next
	}
	return entry{found.key, resolved(found.value)}, true
}

func (o *Object) entriesOf(mapping *yaml.Node) map[string]entry {
	if entries, ok := o.entries[mapping]; ok {
		return entries
	}
	if o.entries == nil {
		o.entries = map[*yaml.Node]map[string]entry{}
	}
	entries := map[string]entry{}
	o.entries[mapping] = entries
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Tag != "!!merge" {
			entries[pair[0].Value] = entry{pair[0], pair[1]}
			continue
		}
		sources := []*yaml.Node{pair[1]}
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		for _, source := range slices.Backward(sources) {
			if source = resolved(source); source.Kind == yaml.MappingNode && source != mapping {
				for key, merged := range o.entriesOf(source) {
					entries[key] = merged
				}
			}
		}
	}
	return entries
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}

// line is that of a field, or of its nearest ancestor that is written. It is 0 outside files.
func (o *Object) line(p path) int {
	if o.file == "" {
		return 0
	}
	if found, _ := o.find(p); found.key != nil {
		return o.offset + found.key.Line
	}
	return o.offset + 1
}
