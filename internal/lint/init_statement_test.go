package lint

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

// The init statement of an if or a switch may only produce the value that is tested. Any other work there is easy to
// overlook, and looks as if it depended on the condition.
func TestInitStatementsOnlyProduceTheTestedValue(t *testing.T) {
	module := os.DirFS("../..")
	err := fs.WalkDir(module, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if entry.IsDir() || !strings.HasSuffix(path, ".go") {
			return nil
		}
		source, err := fs.ReadFile(module, path)
		if err != nil {
			return err
		}
		for _, line := range hiddenWork(t, string(source)) {
			t.Errorf("%s:%d: the init statement does more than produce the tested value; give it a line of its own", path, line)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestHiddenWork(t *testing.T) {
	for statement, want := range map[string]bool{
		"if err := f(); err != nil {}":           false,
		"if t.Name, err = f(); err != nil {}":    false,
		"if v, ok := m[k]; ok {}":                false,
		"if a, b := f(), g(); a < b {}":          false,
		"if t.n = f(); t.n > 0 {}":               false,
		"if n = f(t.n); n > 0 {}":                false,
		"switch n := f(); n {}":                  false,
		"switch n := f(); {case a: case n > 0:}": false,
		"switch v := f(); v.(type) {}":           false,

		"if t.Name = name; w.dryRun {}":     true,
		"if n += k; n > limit {}":           true,
		"if n = n + k; n > limit {}":        true,
		"if n++; n > limit {}":              true,
		"if f(); done {}":                   true,
		"if n := f(); t.n > 0 {}":           true,
		"if a, b = f(), g(); a > 0 {}":      true,
		"if a, b = f(); done {}":            true,
		"if a {} else if n = f(); b {}":     true,
		"switch n = f(); kind {}":           true,
		"switch n := f(); {case a: use(n)}": true,
		"switch n = f(); v.(type) {}":       true,
	} {
		got := len(hiddenWork(t, "package p\nfunc _() {\n"+statement+"\n}")) > 0
		if got != want {
			t.Errorf("%s: reported is %v, want %v", statement, got, want)
		}
	}
}

// hiddenWork returns the lines of the init statements in a Go file that break the rule.
func hiddenWork(t *testing.T, source string) (lines []int) {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "", source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		init, tested := initAndTested(node)
		if init != nil && !onlyProduces(init, tested) {
			lines = append(lines, positions.Position(init.Pos()).Line)
		}
	}
	return lines
}

// initAndTested returns the init statement of an if or a switch, and the code that selects its branch.
func initAndTested(node ast.Node) (init ast.Stmt, tested []ast.Node) {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init, []ast.Node{node.Cond}
	case *ast.TypeSwitchStmt:
		return node.Init, []ast.Node{node.Assign}
	case *ast.SwitchStmt:
		if node.Tag != nil {
			tested = append(tested, node.Tag)
		}
		for _, clause := range node.Body.List {
			for _, condition := range clause.(*ast.CaseClause).List {
				tested = append(tested, condition)
			}
		}
		return node.Init, tested
	}
	return nil, nil
}

// onlyProduces reports whether init is an assignment of values that are then tested.
func onlyProduces(init ast.Stmt, tested []ast.Node) bool {
	assign, ok := init.(*ast.AssignStmt)
	if !ok || (assign.Tok != token.DEFINE && assign.Tok != token.ASSIGN) {
		return false
	}
	isTested := func(target ast.Expr) bool {
		return slices.ContainsFunc(tested, func(code ast.Node) bool { return mentions(code, target) })
	}
	if len(assign.Rhs) < len(assign.Lhs) {
		// The results of one call belong together, as in `v, err = f()`, so it is enough that one is tested.
		return slices.ContainsFunc(assign.Lhs, isTested)
	}
	for i, target := range assign.Lhs {
		updatesItself := assign.Tok == token.ASSIGN && mentions(assign.Rhs[i], target)
		if updatesItself || !isTested(target) {
			return false
		}
	}
	return true
}

// mentions reports whether code contains the expression target. The field n in t.n is not the variable n.
func mentions(code ast.Node, target ast.Expr) bool {
	want := types.ExprString(target)
	fields := map[ast.Expr]bool{}
	for node := range ast.Preorder(code) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			fields[selector.Sel] = true
		}
		if expr, ok := node.(ast.Expr); ok && !fields[expr] && types.ExprString(expr) == want {
			return true
		}
	}
	return false
}
