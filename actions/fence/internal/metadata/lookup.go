package metadata

import (
	"slices"
	"strings"
)

// Option returns the option whose current name is name.
func (a *Agent) Option(name string) (Option, bool) {
	return a.first(func(o Option) bool { return o.Name == name })
}

// Lookup returns the option that key means on the command line or on standard input.
func (a *Agent) Lookup(key string) (Option, bool) {
	if o, ok := a.first(func(o Option) bool { return slices.Contains(o.Aliases, key) }); ok && strings.HasPrefix(key, "-") {
		return o, true
	}
	name := plain(key)
	if o, ok := a.first(func(o Option) bool { return plain(o.Name) == name }); ok {
		return o, true
	}
	if o, ok := a.first(func(o Option) bool {
		return slices.ContainsFunc(o.Aliases, func(alias string) bool { return plain(alias) == name })
	}); ok {
		return o, true
	}
	// The command line takes any unambiguous prefix, so working manifests may hold one.
	var matches []Option
	for _, o := range a.Options {
		if len(key) > 2 && strings.HasPrefix(o.Long(), key) {
			matches = append(matches, o)
		}
	}
	if len(matches) != 1 {
		return Option{}, false
	}
	return matches[0], true
}

// Long returns the option as people write it, such as --ssl-insecure.
func (o Option) Long() string {
	for _, alias := range o.Aliases {
		if strings.HasPrefix(alias, "--") {
			return alias
		}
	}
	return "--" + strings.ReplaceAll(o.Name, "_", "-")
}

// synonyms are wrong guesses that are nearer in meaning than in spelling.
var synonyms = map[string]string{
	"host": "ip", "hostname": "ip", "address": "ip", "addr": "ip", "ip_address": "ip", "server": "ip", "url": "ip",
	"user": "username", "pass": "password", "insecure": "ssl_insecure", "outlet": "plug", "timeout": "power_timeout",
}

// Nearest returns the option that an unknown key most likely meant.
func (a *Agent) Nearest(key string) Option {
	name := strings.ToLower(plain(key))
	if o, ok := a.Option(synonyms[name]); ok {
		return o
	}
	return slices.MinFunc(a.Options, func(x, y Option) int {
		return distance(name, strings.ToLower(x.Name)) - distance(name, strings.ToLower(y.Name))
	})
}

func (a *Agent) first(match func(Option) bool) (Option, bool) {
	if i := slices.IndexFunc(a.Options, match); i >= 0 {
		return a.Options[i], true
	}
	return Option{}, false
}

// plain leaves a short option's dash as an underscore, so that it matches no name.
func plain(key string) string {
	return strings.ReplaceAll(strings.TrimPrefix(key, "--"), "-", "_")
}

// distance is the Levenshtein distance.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
