// Package metadata reads a fence agent's description of its options and actions.
package metadata

import (
	"encoding/xml"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Kind is the sort of value that an option takes.
type Kind int

// The kinds.
const (
	Text Kind = iota
	Flag
	Number
)

// Option is one setting of an agent.
type Option struct {
	// Name is its current name on standard input.
	Name string
	// Aliases are its command-line forms, with their dashes, and its deprecated names.
	Aliases []string
	Kind    Kind
	Default string
	// Choices, if any, are the only values that it takes.
	Choices []string
}

// Agent is what an agent supports.
type Agent struct {
	Options []Option
	Actions []string
	// Unfences says that "on" restores access to a fabric instead of power.
	Unfences bool
}

type document struct {
	XMLName    xml.Name `xml:"resource-agent"`
	Parameters []struct {
		Name       string `xml:"name,attr"`
		Deprecated string `xml:"deprecated,attr"`
		Obsoletes  string `xml:"obsoletes,attr"`
		Getopt     struct {
			Mixed string `xml:"mixed,attr"`
		} `xml:"getopt"`
		Content struct {
			Type    string `xml:"type,attr"`
			Default string `xml:"default,attr"`
			Options []struct {
				Value string `xml:"value,attr"`
			} `xml:"option"`
		} `xml:"content"`
	} `xml:"parameters>parameter"`
	Actions []struct {
		Name      string `xml:"name,attr"`
		Automatic string `xml:"automatic,attr"`
	} `xml:"actions>action"`
}

var commandLineForm = regexp.MustCompile(`(?:^|[\s,])(--?[[:alnum:]][\w.-]*)`)

// Parse reads the output of an agent's metadata action.
func Parse(data []byte) (*Agent, error) {
	var doc document
	if err := xml.Unmarshal(data, &doc); err != nil {
		return nil, fmt.Errorf("its metadata is not a resource-agent document: %w", err)
	}
	agent := &Agent{}
	replaced := map[string]bool{}
	for _, p := range doc.Parameters {
		replaced[p.Obsoletes] = true
	}
	for _, p := range doc.Parameters {
		// A name starts a line of the agent's input, so it must not end that line or its key.
		if p.Name == "" || strings.ContainsAny(p.Name, "=\r\n") || p.Deprecated == "1" && replaced[p.Name] {
			continue
		}
		option := Option{Name: p.Name, Default: p.Content.Default}
		forms, _, _ := strings.Cut(p.Getopt.Mixed, "=")
		for _, form := range commandLineForm.FindAllStringSubmatch(forms, -1) {
			option.Aliases = append(option.Aliases, form[1])
		}
		if p.Obsoletes != "" {
			option.Aliases = append(option.Aliases, p.Obsoletes)
		}
		switch p.Content.Type {
		case "boolean":
			option.Kind = Flag
		case "integer", "second":
			option.Kind = Number
		}
		for _, choice := range p.Content.Options {
			option.Choices = append(option.Choices, choice.Value)
		}
		agent.Options = append(agent.Options, option)
	}
	for _, action := range doc.Actions {
		agent.Actions = append(agent.Actions, action.Name)
		agent.Unfences = agent.Unfences || action.Name == "on" && action.Automatic == "1"
	}
	if len(agent.Actions) == 0 {
		return nil, errors.New("its metadata lists no actions")
	}
	if _, ok := agent.Option("action"); !ok {
		agent.Options = append(agent.Options, Option{Name: "action"})
	}
	return agent, nil
}
