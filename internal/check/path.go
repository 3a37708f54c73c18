package check

import (
	"slices"
	"strconv"
	"strings"
)

// path leads to a field. Its steps are keys, and indexes in brackets.
type path []string

func (p path) to(steps ...string) path { return slices.Concat(p, steps) }

func index(i int) string { return "[" + strconv.Itoa(i) + "]" }

func (p path) String() string {
	var text strings.Builder
	for i, step := range p {
		if i > 0 && !strings.HasPrefix(step, "[") {
			text.WriteByte('.')
		}
		// A key such as --password=x holds a value.
		if at := strings.IndexAny(step, "= \t\n"); at >= 0 {
			step = step[:at+1] + "..."
		}
		text.WriteString(clip(step))
	}
	return text.String()
}

// pathOf splits a field's name as Kubernetes prints it. Keys may hold dots, so it follows the object.
func (o *Object) pathOf(field string) (p path) {
	var value any = o.Object
	for field = strings.TrimPrefix(field, "<nil>"); field != ""; {
		field = strings.TrimPrefix(field, ".")
		step, length := "", 0
		switch parent := value.(type) {
		case []any:
			digits, _, _ := strings.Cut(strings.TrimPrefix(field, "["), "]")
			if i, err := strconv.Atoi(digits); err == nil && i >= 0 && i < len(parent) && strings.HasPrefix(field, index(i)) {
				step, length, value = index(i), len(index(i)), parent[i]
			}
		case map[string]any:
			for key := range parent {
				for _, spelling := range []string{key, "[" + key + "]"} {
					rest, ok := strings.CutPrefix(field, spelling)
					if ok && len(spelling) > length && (rest == "" || rest[0] == '.' || rest[0] == '[') {
						step, length = key, len(spelling)
					}
				}
			}
			value = parent[step]
		}
		if length == 0 {
			return append(p, field)
		}
		p, field = append(p, step), field[length:]
	}
	return p
}
