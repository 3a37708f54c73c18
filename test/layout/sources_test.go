package layout_test

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

//go:generate go test -run TestDiagrams|TestFieldReference|TestPublicAPI . -update

const (
	root   = "../.."
	module = "node-orchestrator.dev/orchestrator/"
)

var rewrite = flag.Bool("update", false, "rewrite the generated pages")

// generated checks that the file at path, from the repository's root, holds page.
func generated(t *testing.T, path, page string) {
	t.Helper()
	if *rewrite {
		if err := os.WriteFile(root+"/"+path, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if written, err := os.ReadFile(root + "/" + path); string(written) != page {
		t.Fatalf("%s differs from the code (%v); run `make generate`", path, err)
	}
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// sources visits every Go file that is not a test.
func sources(t *testing.T, visit func(path string, file *ast.File)) {
	count := 0
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(filepath.ToSlash(path), root+"/")
		if err == nil && entry.IsDir() && (name == ".git" || name == ".cache" || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err == nil {
			count++
			visit(name, file)
		}
		return err
	})
	if err != nil || count == 0 {
		t.Fatalf("read %d files: %v", count, err)
	}
}

// product visits the sources that are not there for tests.
func product(t *testing.T, visit func(path string, file *ast.File)) {
	sources(t, func(path string, file *ast.File) {
		if !within(path, "test") && !within(path, "internal/testbed") {
			visit(path, file)
		}
	})
}
