// Mutation breaks each safety rule on purpose, and demands that a test notices.
//
// A mutant replaces one piece of source text through `go test -overlay`, so the
// tree is never touched and the product needs no switches. Run it from the
// module's root.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// mutant is one deliberate break.
type mutant struct {
	rule int
	// fault says what the broken code does.
	fault string
	edit
	killer
}

// edit replaces text that occurs exactly once in a file.
type edit struct{ file, old, new string }

// killer is the test that must fail.
type killer struct{ pkg, test string }

func main() {
	rule := flag.Int("rule", 0, "break only this rule")
	flag.Parse()
	if err := run(*rule); err != nil {
		fmt.Fprintln(os.Stderr, "mutation:", err)
		os.Exit(1)
	}
}

func run(rule int) error {
	var chosen []mutant
	for _, m := range mutants {
		if rule == 0 || m.rule == rule {
			chosen = append(chosen, m)
		}
	}
	if len(chosen) == 0 {
		return fmt.Errorf("rule %d has no mutant", rule)
	}
	if err := checkBaseline(chosen); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mutation")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	const row = "%4v  %-58s  %-8s  %s\n"
	fmt.Printf(row, "rule", "break", "result", "test")
	var failures error
	for _, m := range chosen {
		invariant, err := m.try(dir)
		result := "killed"
		if err != nil {
			result, failures = "FAILED", errors.Join(failures, fmt.Errorf("rule %d, %q: %w", m.rule, m.fault, err))
		}
		fmt.Printf(row, m.rule, m.fault, result, m.test+invariant)
	}
	if failures == nil {
		fmt.Printf("all %d mutants were killed\n", len(chosen))
	}
	return failures
}

// checkBaseline runs the killers on the unbroken code, since a test that always fails proves nothing.
func checkBaseline(chosen []mutant) error {
	tests := map[string][]string{}
	for _, m := range chosen {
		tests[m.pkg] = append(tests[m.pkg], m.test)
	}
	for pkg, names := range tests {
		if output, err := goTest(pkg, strings.Join(names, "|")); err != nil {
			return fmt.Errorf("the tests of %s fail without any mutant: %w\n%s", pkg, err, output)
		}
	}
	return nil
}

// apply returns the broken text of the file.
func (e edit) apply(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, e.file))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), e.old); n != 1 {
		return "", fmt.Errorf("%s holds the text %q %d times, and must hold it once", e.file, e.old, n)
	}
	return strings.Replace(string(source), e.old, e.new, 1), nil
}

var invariantLine = regexp.MustCompile(`invariant ([a-z-]+): `)

// try returns nil if the killer fails, with the invariant that it names, if any.
func (m mutant) try(dir string) (invariant string, err error) {
	broken, err := m.apply(".")
	if err != nil {
		return "", err
	}
	source, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{m.file: source}})
	if err := errors.Join(err, os.WriteFile(source, []byte(broken), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		return "", err
	}
	output, err := goTest(m.pkg, m.test, "-overlay", overlay)
	switch {
	case err == nil:
		return "", errors.New("the mutant survived")
	case !strings.Contains(output, "--- FAIL: "+m.test+" "):
		return "", fmt.Errorf("the mutant did not compile, or its test did not run to the end:\n%s", output)
	}
	if found := invariantLine.FindStringSubmatch(output); found != nil {
		invariant = " (" + found[1] + ")"
	}
	return invariant, nil
}

func goTest(pkg, tests string, flags ...string) (string, error) {
	args := append([]string{"test", "-count=1", "-vet=off", "-timeout=5m", "-run", "^(" + tests + ")$"}, flags...)
	output, err := exec.Command("go", append(args, "./"+pkg)...).CombinedOutput()
	return string(output), err
}
