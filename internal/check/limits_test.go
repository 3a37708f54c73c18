package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestS8DenseInputIsRefusedBeforeItIsParsed(t *testing.T) {
	for _, unit := range []string{"1,", "- 1\n", "-\n", "- ", "-\u0085", "a: 1\n", "? a\n", "[", "{}"} {
		if _, err := piped("[" + strings.Repeat(unit, 15<<20/len(unit))).read(); !errors.Is(err, errValues) {
			t.Errorf("%q: got %v", unit, err)
		}
	}
}

func TestS8InputThatGrowsOnceParsedIsRefused(t *testing.T) {
	const other = "---\napiVersion: v1\nkind: Other\n"
	list := func(item string, count int) string { return "[" + strings.Repeat(item+",", count) + "]\n" }
	for want, text := range map[error]string{
		errExpanded: strings.Repeat(other+"a: &a "+strings.Repeat("x", 1<<14)+"\nb: "+list("*a", 64), 20),
		errValues:   strings.Repeat(other+"a: &a "+list("1", 1000)+"b: "+list("*a", 50), 25),
		errObjects:  strings.Repeat("---\n~\n", maxObjects+1),
		errDepth:    `{"a": ` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + "}",
	} {
		if _, err := checker.Files(t.Context(), piped(text)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestS8OneObjectAndTheFindingsAreBounded(t *testing.T) {
	const template = "apiVersion: fence-agents-remediation.medik8s.io/v1alpha1\nkind: FenceAgentsRemediationTemplate\nmetadata: {name: t}\n" +
		"spec:\n template:\n  spec:\n   agent: fence_builtin_ipmi\n   nodeparameters:\n"
	for _, c := range []struct {
		text, cause string
		errors      int
	}{
		{template + "    --ip:\n" + numbered("     n%d: a\n", maxItems+1), "more than 10000 entries", 1},
		{template + numbered("    o%d: {a: b}\n", maxOptions+1), "more than 200 options", 1},
		{strings.Repeat("{}\n", 2*maxFindings), "stopped after", maxFindings + 1},
	} {
		report := run(t, piped(c.text))
		if report.Errors != c.errors || !strings.Contains(report.Findings[len(report.Findings)-1].Cause, c.cause) {
			t.Errorf("got %d errors, want %d that end with %q", report.Errors, c.errors, c.cause)
		}
	}
}

func TestS8ACheckThatIsCutShortPassesNothing(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errTime)
	if _, err := checker.Files(ctx, piped(jsonPolicy)); !errors.Is(err, errTime) {
		t.Errorf("got %v", err)
	}
}
