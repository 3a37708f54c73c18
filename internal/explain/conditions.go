package explain

import (
	"slices"
	"strings"
)

// telling leaves out the conditions that turn Unknown with Ready whenever a kubelet falls silent. The history has them all.
func telling(conditions string) string {
	if !strings.HasPrefix(conditions, "Ready=Unknown") {
		return conditions
	}
	echo := func(condition string) bool { return strings.Contains(condition, "Pressure=Unknown") }
	return strings.Join(slices.DeleteFunc(strings.Split(conditions, ", "), echo), ", ")
}
