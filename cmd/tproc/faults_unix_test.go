//go:build unix

package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
)

func (w workspace) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w workspace) at(name string) string { return filepath.Join(w.dir, name) }

// names lists the files below a folder, hidden ones too.
func (w workspace) names(folder string) (names []string) {
	for _, path := range filesIn(w.at(folder)) {
		names = append(names, must.Get(filepath.Rel(w.at(folder), path)))
	}
	return names
}

func (w workspace) has(folder string, want ...string) {
	w.Helper()
	if got := w.names(folder); !slices.Equal(got, want) {
		w.Errorf("%s holds %q, want %q", folder, got, want)
	}
}

func (w workspace) fails(status int, cause string, args ...string) {
	w.Helper()
	if got, text := w.try(args...); got != status || !strings.Contains(text, cause) {
		w.Errorf("tproc %q: status %d and %q, want %d and %q", args, got, text, status, cause)
	}
}

// inShell runs tproc after a shell command that sets a limit.
func (w workspace) inShell(first string, args ...string) (string, error) {
	cmd := exec.CommandContext(w.Context(), "sh", append([]string{"-c", first + ` && exec tproc "$@"`, "sh"}, args...)...)
	cmd.Dir = w.dir
	text, err := cmd.CombinedOutput()
	return string(text), err
}

// killAfter starts a run, and kills it a while after its first file appears in out. It reports false if the run ended first.
func (w workspace) killAfter(delay time.Duration, args ...string) (killed bool) {
	before := w.names("out")
	cmd := w.command(args...)
	w.check(cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for len(ended) == 0 && slices.Equal(w.names("out"), before) {
		time.Sleep(20 * time.Microsecond)
	}
	time.Sleep(delay)
	_ = cmd.Process.Kill() // it may have ended
	killed = <-ended != nil
	if cmd.ProcessState.ExitCode() > 0 {
		w.Fatalf("tproc %q failed over %q", args, before)
	}
	return killed
}

// The output is large enough for direct I/O, and is synced.
func TestKillsDuringDirectWritesLeaveTheOldOrTheNewOutput(t *testing.T) {
	t.Parallel()
	data := seeded.Bytes(20_000_003)
	header := array{descr: "u1", shape: fmt.Sprint(len(data))}.header()
	old := slices.Concat(header, data)
	slices.Reverse(data)
	fresh := slices.Concat(header, data)
	w := newWorkspace(t)
	w.write("in.npy", old)
	w.tproc("convert", "in.npy", "-o", "out/x.npy")
	for delay := 200 * time.Microsecond; w.killAfter(delay, "convert", "in.npy", "-o", "out/x.npy", "--reverse", "0"); delay = delay * 3 / 2 {
		if got := w.read("out/x.npy"); !bytes.Equal(got, old) && !bytes.Equal(got, fresh) {
			t.Fatalf("a kill after %v left a mixture", delay)
		}
	}
	w.holds("out/x.npy", fresh)
	w.has("out", "x.npy")
}

// Each kill comes a little later, until a run ends by itself.
func TestKillsLeaveOldOrNewOutputs(t *testing.T) {
	t.Parallel()
	const files = 4
	plain := newArray("f4", "4,4", "0..15")
	ways := [][]string{
		{"--quantize", "to: int8, scale: 0.5"},
		{"--quantize", "to: uint8, scale: 0.25, zero_point: 3", "--reverse", "0,1"},
		{"--cast", "float32"},
	}
	meanings := [][]byte{plain.encode(), newArray("f4", "4,4", "15..0").encode()}
	w := newWorkspace(t)
	w.check(os.Mkdir(w.at("in"), 0o750))
	for i := range files {
		w.write(fmt.Sprintf("in/%d.npy", i), plain.encode())
	}
	convert := func(way int) []string {
		return append([]string{"convert", "in", "-o", "out/", "--no-sync"}, ways[way%len(ways)]...)
	}
	w.tproc(convert(0)...)
	for round, delay, killed := 1, 50*time.Microsecond, true; killed; round, delay = round+1, delay*3/2 {
		killed = w.killAfter(delay, convert(round)...)
		// Quantized data that had lost its parameters would read as plain integers.
		w.tproc("convert", "out/*.npy", "-o", "seen/", "--cast", "float32")
		for i := range files {
			seen := w.read(fmt.Sprintf("seen/%d.npy", i))
			if !slices.ContainsFunc(meanings, func(meaning []byte) bool { return bytes.Equal(meaning, seen) }) {
				t.Fatalf("round %d: output %d reads as %q among %q", round, i, seen, w.names("out"))
			}
		}
	}
	w.tproc(convert(2)...)
	w.has("out", w.names("in")...)
}

func TestKillsLeaveTheOldOrTheNewStore(t *testing.T) {
	t.Parallel()
	meanings := [][]byte{newArray("f4", "16,4", "1..64").encode(), newArray("f4", "16,4", "64..1").encode()}
	ways := [][]string{{"--chunks", "1,4"}, {"--chunks", "2,1", "--reverse", "0,1"}}
	w := newWorkspace(t)
	w.write("in.npy", meanings[0])
	convert := func(way int) []string {
		return append([]string{"convert", "in.npy", "-o", "out/x.zarr", "--no-sync"}, ways[way%len(ways)]...)
	}
	w.tproc(convert(0)...)
	clean := w.names("out")
	for round, delay, killed := 1, 50*time.Microsecond, true; killed; round, delay = round+1, delay*3/2 {
		killed = w.killAfter(delay, convert(round)...)
		// A missing chunk would read as zeros.
		w.tproc("convert", "out/*", "-o", "seen.npy", "--no-sync")
		if seen := w.read("seen.npy"); !bytes.Equal(seen, meanings[0]) && !bytes.Equal(seen, meanings[1]) {
			t.Fatalf("round %d: the store reads as %q among %q", round, seen, w.names("out"))
		}
	}
	w.tproc(convert(0)...)
	w.has("out", clean...)
	if hidden := must.Get(filepath.Glob(w.at("out/.tproc-*-*"))); hidden != nil {
		t.Errorf("left %q", hidden)
	}
}

func TestNextRunClearsDeadRunsOnly(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("in.npy", newArray("f4", "2", "1 2").encode())
	data := append(array{descr: "f4", shape: "100000"}.header(), make([]byte, 4e5)...)
	stall := func(output string) (*exec.Cmd, io.WriteCloser) {
		before := len(w.names("out"))
		cmd := w.command("convert", "-", "-o", output, "--no-sync")
		input := must.Get(cmd.StdinPipe())
		w.check(cmd.Start())
		must.Get(input.Write(data[:len(data)/2]))
		for len(w.names("out")) < before+2 { // its lock and its output
			time.Sleep(time.Millisecond)
		}
		return cmd, input
	}
	live, input := stall("out/live.npy")
	ofLive := w.names("out")
	dead, _ := stall("out/dead.npy")
	w.check(dead.Process.Kill())
	_ = dead.Wait() // it was killed

	w.tproc("convert", "in.npy", "-o", "out/next.npy")
	w.has("out", append(ofLive, "next.npy")...)
	must.Get(input.Write(data[len(data)/2:]))
	w.check(input.Close())
	w.check(live.Wait())
	w.has("out", "live.npy", "next.npy")
	w.holds("out/live.npy", data)
}

func TestKeepGoingKeepsTheEarlierOutputsOfBadFiles(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	good := newArray("f4", "2", "1 2").encode()
	for _, name := range []string{"cut.npy", "good.npy", "large.npy"} {
		w.write(name, newArray("f4", "1", "7").encode())
	}
	args := []string{"convert", "*.npy", "-o", "out/", "--cast", "uint8", "--keep-going"}
	w.tproc(args...)
	w.write("cut.npy", good[:len(good)-1])
	w.write("good.npy", good)
	w.write("large.npy", newArray("f4", "2", "1 256").encode())
	if status, text := w.try(args...); status != 1 || !strings.Contains(text, "cut.npy") || !strings.Contains(text, "large.npy") {
		t.Errorf("status %d: %s", status, text)
	}
	w.has("out", "cut.npy", "good.npy", "large.npy")
	w.holds("out/cut.npy", newArray("u1", "1", "7").encode())
	w.holds("out/good.npy", newArray("u1", "2", "1 2").encode())
	w.holds("out/large.npy", newArray("u1", "1", "7").encode())
}

func TestOutputsHonourTheUmask(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("in.npy", newArray("f4", "2", "1 2").encode())
	if text, err := w.inShell("umask 027", "convert", "in.npy", "-o", "out/x.npy", "--quantize", "int8"); err != nil {
		t.Fatal(text)
	}
	for name, want := range map[string]os.FileMode{"out": 0o750, "out/x.npy": 0o640, "out/x.quant.npz": 0o640} {
		if got := must.Get(os.Stat(w.at(name))).Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", name, got, want)
		}
	}
}

func TestFileSizeLimitKeepsTheEarlierOutput(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("in.npy", newArray("f4", "20000", "1..20000").encode())
	for output, compression := range map[string]string{"x.npy": "none", "x.npz": "deflate", "x.arrow": "lz4"} {
		w.write(output, []byte("earlier"))
		text, err := w.inShell("ulimit -f 8", "convert", "in.npy", "-o", output, "--compression", compression)
		if err == nil || !strings.Contains(text, output+": file too large") {
			t.Errorf("%s: %v: %s", output, err, text)
		}
		w.holds(output, []byte("earlier"))
	}
	w.has(".", "in.npy", "x.arrow", "x.npy", "x.npz")
}

func TestSpecialOutputs(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	values, codes := newArray("f4", "2", "1 2").encode(), newArray("i1", "2", "2 4").encode()
	w.write("in.npy", values)
	const quantize = "--quantize=to: int8, scale: 0.5"

	w.tproc("convert", "in.npy", "-o", os.DevNull)
	w.tproc("convert", "in.npy", "-o", os.DevNull, "--quantize", "int8")

	w.check(syscall.Mkfifo(w.at("fifo.npy"), 0o600))
	w.fails(2, "no room for the scales", "convert", "in.npy", "-o", "fifo.npy", "--quantize", "int8")
	received := make(chan []byte)
	go func() { received <- w.read("fifo.npy") }()
	w.tproc("convert", "in.npy", "-o", "fifo.npy", quantize)
	if got := <-received; !bytes.Equal(got, codes) {
		t.Errorf("the FIFO gave %q", got)
	}
	w.has(".", "fifo.npy", "in.npy")

	w.check(os.Mkdir(w.at("real"), 0o750))
	w.check(os.Symlink("real/x.npy", w.at("link.npy")))
	w.tproc("convert", "in.npy", "-o", "link.npy")
	w.holds("real/x.npy", values)
	w.tproc("convert", "in.npy", "-o", "link.npy", quantize)
	w.holds("real/x.npy", codes)
	w.tproc("convert", "link.npy", "-o", "back.npy", "--dequantize")
	w.holds("back.npy", values)
	must.Get(os.Readlink(w.at("link.npy")))
}

func TestAnInputIsNeverAnOutput(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	values := newArray("f4", "2", "1 2").encode()
	w.write("in.npy", values)
	w.write("other.npy", values)
	w.check(os.Symlink("in.npy", w.at("soft.npy")))
	w.check(os.Link(w.at("in.npy"), w.at("hard.npy")))
	w.check(os.Symlink(".", w.at("here")))
	for _, output := range []string{"in.npy", "./", "soft.npy", "hard.npy", "here/", "{stem}.npy"} {
		w.fails(2, "is also the input", "convert", "in.npy", "-o", output, "--reverse", "0")
	}
	w.fails(2, "is also the input", "convert", "other.npy", "-o", "soft.npy", "--quantize", "to: int8, axis: 0, scale: in.npy")
	w.holds("in.npy", values)
}

func TestTensorNamesStayInTheFolder(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	names := []string{
		"../up", "/root", "..", ".", "a/b", "a%2Fb", `a\b`, ".tproc-x", "\x1b[2J", "\u009b2J", "nul\x00", "two\nlines", "{stem}",
	}
	header, data := map[string]json.RawMessage{}, []byte{}
	for i, name := range names {
		header[name] = fmt.Appendf(nil, `{"dtype":"U8","shape":[1],"data_offsets":[%d,%d]}`, i, i+1)
		data = append(data, byte(i))
	}
	text := must.Get(json.Marshal(header))
	w.write("in.safetensors", slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data))

	status, said := w.try("convert", "in.safetensors", "-o", "out/{name}/{name}.bin", "--no-sync")
	var held []byte
	for _, name := range w.names("out") {
		folder, file := filepath.Split(name)
		held = append(held, w.read("out/"+name)...)
		if folder != strings.TrimSuffix(file, ".bin")+"/" || name[0] == '.' {
			t.Errorf("a tensor went to %q", name)
		}
		said += name
	}
	slices.Sort(held)
	if status != 0 || !bytes.Equal(held, data) || len(w.names(".")) != len(names)+1 {
		t.Errorf("status %d, files %q", status, w.names("."))
	}
	_, failure := w.try("convert", "in.safetensors", "-o", "x.npz", "--reverse", "axes: 5, only: '*2J'")
	_, plan := w.try("convert", "in.safetensors", "-o", "x.npz", "--dry-run")
	said += failure + plan
	if strings.ContainsAny(said, "\x1b\u009b\x00") {
		t.Errorf("control codes in %q", said)
	}
}
