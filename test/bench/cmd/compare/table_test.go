package main

import (
	"strings"
	"testing"
)

func TestTable(t *testing.T) {
	measured := results{
		"small":  {product: {9, 4, 5}, floor: {2, 3, 1, 4}, far: {25, 25, 25}},
		"large":  {product: {22.5}, far: {1234.6}},
		"writes": {product: {0}, far: {3}},
		"broken": {product: {1}},
	}
	table := measured.table([]line{
		{work: "small", unit: "s", target: "3 times"},
		{work: "large", unit: "s"},
		{work: "growth", of: "large", over: "small"},
		{work: "unmeasured"},
		{work: "half measured", of: "large", over: "unmeasured"},
		{work: "writes"},
		{work: "broken", failed: true},
	})
	const want = `| small | 4 | 5 s (4 to 9) | 2.5 s (1 to 4) | 25 s | 5 | 2 | 3 times |
| large | 1 | 22.5 s |  | 1235 s | 54.9 |  |  |
| growth |  | 4.5 |  | 49.4 |  |  |  |
| writes | 1 | 0 |  | 3 |  |  |  |
| broken | FAILED |  |  |  |  |  |  |
`
	if _, got, _ := strings.Cut(table, "---|\n"); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
