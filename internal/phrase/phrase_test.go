package phrase

import (
	"strings"
	"testing"
	"time"
)

func TestPhrases(t *testing.T) {
	names := []string{"a", "b", "c"}
	for _, c := range [][2]string{
		{Few(nil, 2), ""},
		{Few(names, 3), "a, b, c"},
		{Few(names, 2), "a, b and 1 more"},
		{FewOf(names, 5, 10), "a, b, c and 7 more"},
		{strings.Join(FewLines(names, 3), "|"), "a|b|c"},
		{strings.Join(FewLines(names, 1), "|"), "a|and 2 more"},
		{strings.Join(names, "|"), "a|b|c"},
		{Clip("äöü", 2), "äö"},
		{Clip("äöü", 3), "äöü"},
		{Note("true"), ""},
		{Note(strings.Repeat("x", 301)), ": " + strings.Repeat("x", 300)},
		{Count(0, "day"), "0 days"},
		{Count(1, "day"), "1 day"},
		{Stamp(time.Date(2030, 1, 2, 3, 4, 5, 6, time.FixedZone("", 3600))), "2030-01-02T02:04:05Z"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
