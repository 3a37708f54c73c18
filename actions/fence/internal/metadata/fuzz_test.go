package metadata

import (
	"slices"
	"strings"
	"testing"
)

const sample = `<?xml version="1.0" ?>
<resource-agent name="fence_sample">
<parameters>
	<parameter name="ip" obsoletes="ipaddr"><getopt mixed="-a, --ip=[address]"/><content type="string"/></parameter>
	<parameter name="ipaddr" deprecated="1"><getopt mixed="-a, --ip=[address]"/><content type="string"/></parameter>
	<parameter name="ipport"><getopt mixed="-u, --ipport=[port]"/><content type="integer" default="623"/></parameter>
	<parameter name="ssl_insecure"><getopt mixed="--ssl-insecure"/><content type="boolean"/></parameter>
	<parameter name="method"><content type="select" default="onoff"><option value="onoff"/><option value="cycle"/></content></parameter>
</parameters>
<actions><action name="on" automatic="0"/><action name="off"/><action name="status"/></actions>
</resource-agent>
`

func FuzzMetadata(f *testing.F) {
	for _, key := range []string{"-a", "--ssl-in", "ipaddr", "hostname", ""} {
		f.Add(sample, key)
	}
	f.Fuzz(func(t *testing.T, text, key string) {
		agent, err := Parse([]byte(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "its metadata ") {
				t.Errorf("the error does not blame the metadata: %v", err)
			}
			return
		}
		if _, found := agent.Option("action"); !found || len(agent.Actions) == 0 {
			t.Errorf("no action can be sent to %+v", agent)
		}
		for _, option := range agent.Options {
			// A name starts a line of the agent's input.
			if option.Name == "" || strings.ContainsAny(option.Name, "=\r\n") {
				t.Errorf("an option is named %q", option.Name)
			}
			if _, found := agent.Lookup(option.Long()); !found {
				t.Errorf("messages call an option %q, which is then refused", option.Long())
			}
		}
		option, found := agent.Lookup(key)
		if !found {
			option = agent.Nearest(key)
		}
		if !slices.ContainsFunc(agent.Options, func(o Option) bool { return o.Name == option.Name }) {
			t.Errorf("%q gives %+v, which the agent does not have", key, option)
		}
	})
}
