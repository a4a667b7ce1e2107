package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tproc/tproc/internal/must"
)

// TestMain puts this package's main on PATH as tproc, so that the tests run the real command.
func TestMain(m *testing.M) {
	// The race detector would otherwise sleep for a second at each exit.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"tproc": main})
}

func TestScripts(t *testing.T) {
	examples := must.Get(filepath.Abs("../../examples/data"))
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			return os.CopyFS(filepath.Join(env.WorkDir, "data"), os.DirFS(examples))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"array":   scriptArray,
			"holds":   scriptHolds,
			"fails":   scriptFails,
			"json":    scriptJSON,
			"nofiles": scriptNoFiles,
			"cut":     scriptCut,
		},
	})
}

// scriptArray is "array FILE DESCR SHAPE VALUE...". It writes a .npy file.
func scriptArray(ts *testscript.TestScript, _ bool, args []string) {
	path := ts.MkAbs(args[0])
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o750))
	ts.Check(os.WriteFile(path, newArray(args[1], args[2], strings.Join(args[3:], " ")).encode(), 0o600))
}

// scriptHolds is "holds FILE DESCR SHAPE VALUE...". It wants the bytes that np.save would write.
func scriptHolds(ts *testscript.TestScript, _ bool, args []string) {
	want := newArray(args[1], args[2], strings.Join(args[3:], " ")).encode()
	if got := ts.ReadFile(args[0]); got != string(want) {
		ts.Fatalf("%s holds\n%q\nwant\n%q", args[0], got, want)
	}
}

// scriptFails is "fails STATUS PROGRAM ARG...": exec, with the exit status checked.
func scriptFails(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != integer(args[0]) {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// scriptJSON is "json FILE". It wants exactly one JSON value.
func scriptJSON(ts *testscript.TestScript, _ bool, args []string) {
	if !json.Valid([]byte(ts.ReadFile(args[0]))) {
		ts.Fatalf("%s is not one JSON value", args[0])
	}
}

// scriptNoFiles is "nofiles FOLDER". It wants no file there, not even a hidden temporary one.
func scriptNoFiles(ts *testscript.TestScript, _ bool, args []string) {
	if files := filesIn(ts.MkAbs(args[0])); files != nil {
		ts.Fatalf("found %q", files)
	}
}

// scriptCut is "cut FILE BYTES". It shortens a file.
func scriptCut(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.Truncate(ts.MkAbs(args[0]), int64(integer(args[1]))))
}

func filesIn(folder string) (files []string) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return nil
	})
	return files
}

// workspace is a folder in which a test runs tproc.
type workspace struct {
	*testing.T
	dir string
}

func newWorkspace(t *testing.T) workspace { return workspace{t, t.TempDir()} }

func (w workspace) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.Context(), "tproc", args...)
	cmd.Dir = w.dir
	return cmd
}

// try gives the exit status, and all that was printed.
func (w workspace) try(args ...string) (status int, text string) {
	w.Helper()
	cmd := w.command(args...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		w.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), string(output)
}

func (w workspace) tproc(args ...string) {
	w.Helper()
	if status, text := w.try(append(args, "--no-sync")...); status != 0 {
		w.Fatalf("tproc %q: exit status %d: %s", args, status, text)
	}
}

func (w workspace) write(name string, data []byte) {
	w.Helper()
	if err := os.WriteFile(filepath.Join(w.dir, name), data, 0o600); err != nil {
		w.Fatal(err)
	}
}

func (w workspace) read(name string) []byte { return must.Get(os.ReadFile(filepath.Join(w.dir, name))) }

func (w workspace) holds(name string, want []byte) {
	w.Helper()
	if got := w.read(name); !bytes.Equal(got, want) {
		w.Errorf("%s holds\n%.400q\nwant\n%.400q", name, got, want)
	}
}
