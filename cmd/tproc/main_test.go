package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"io"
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
			return errors.Join(
				os.CopyFS(filepath.Join(env.WorkDir, "data"), os.DirFS(examples)),
				os.CopyFS(env.WorkDir, os.DirFS("testdata/inputs")),
			)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"array":   scriptArray,
			"pack":    scriptPack,
			"holds":   scriptHolds,
			"fails":   scriptFails,
			"json":    scriptJSON,
			"nofiles": scriptNoFiles,
			"cut":     scriptCut,
			"concat":  scriptConcat,
			"npz":     scriptNpz,
			"member":  scriptMember,
			"table":   scriptTable,
			"columns": scriptColumns,
		},
	})
}

// scriptArray is "array FILE DESCR SHAPE VALUE...". It writes a .npy file.
func scriptArray(ts *testscript.TestScript, _ bool, args []string) {
	path := ts.MkAbs(args[0])
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o750))
	ts.Check(os.WriteFile(path, newArray(args[1], args[2], strings.Join(args[3:], " ")).encode(), 0o600))
}

// scriptHolds is "holds FILE DESCR SHAPE VALUE...". It checks that FILE has the bytes that np.save would write.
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

// scriptJSON is "json FILE". It checks that FILE is exactly one JSON value.
func scriptJSON(ts *testscript.TestScript, _ bool, args []string) {
	if !json.Valid([]byte(ts.ReadFile(args[0]))) {
		ts.Fatalf("%s is not one JSON value", args[0])
	}
}

// scriptNoFiles is "nofiles FOLDER". It checks that there is no file, not even a hidden temporary one.
func scriptNoFiles(ts *testscript.TestScript, _ bool, args []string) {
	if files := filesIn(ts.MkAbs(args[0])); files != nil {
		ts.Fatalf("found %q", files)
	}
}

// scriptCut is "cut FILE BYTES". It truncates a file to BYTES bytes, or by -BYTES if that is negative.
func scriptCut(ts *testscript.TestScript, _ bool, args []string) {
	size := integer(args[1])
	if size < 0 {
		size += len(ts.ReadFile(args[0]))
	}
	ts.Check(os.Truncate(ts.MkAbs(args[0]), int64(size)))
}

// scriptConcat is "concat FILE SOURCE...". It concatenates the sources into FILE.
func scriptConcat(ts *testscript.TestScript, _ bool, args []string) {
	var whole []byte
	for _, source := range args[1:] {
		whole = append(whole, ts.ReadFile(source)...)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), whole, 0o600))
}

// scriptNpz is "npz FILE MEMBER.npy...". It writes what np.savez would.
func scriptNpz(ts *testscript.TestScript, _ bool, args []string) {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, path := range args[1:] {
		must.Get(io.WriteString(must.Get(archive.CreateHeader(&zip.FileHeader{Name: filepath.Base(path)})), ts.ReadFile(path)))
	}
	ts.Check(archive.Close())
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data.Bytes(), 0o600))
}

// scriptPack is "pack FILE NPY...". It writes an npz of some .npy files.
func scriptPack(ts *testscript.TestScript, _ bool, args []string) {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	for _, name := range args[1:] {
		_, err := io.WriteString(must.Get(archive.Create(name)), ts.ReadFile(name))
		ts.Check(err)
	}
	ts.Check(archive.Close())
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), content.Bytes(), 0o600))
}

// scriptMember is "member FILE NAME DESCR SHAPE VALUE...". It is like "holds", for one array in an npz.
func scriptMember(ts *testscript.TestScript, _ bool, args []string) {
	data := ts.ReadFile(args[0])
	got, err := fs.ReadFile(must.Get(zip.NewReader(strings.NewReader(data), int64(len(data)))), args[1]+".npy")
	ts.Check(err)
	if want := newArray(args[2], args[3], strings.Join(args[4:], " ")).encode(); !bytes.Equal(got, want) {
		ts.Fatalf("%s holds\n%q\nwant\n%q", args[1], got, want)
	}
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
