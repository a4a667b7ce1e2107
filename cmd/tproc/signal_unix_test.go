//go:build unix

package main

import (
	"bytes"
	"io"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

func TestClosedPipeEndsQuietly(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("in.npy", append(array{descr: "f4", shape: "1000000"}.header(), make([]byte, 4e6)...))
	cmd := w.command("convert", "in.npy", "-o", "-")
	var messages bytes.Buffer
	cmd.Stderr = &messages
	data := must.Get(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	must.Get(io.ReadFull(data, make([]byte, 128)))
	if err := data.Close(); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil || messages.Len() > 0 {
		t.Errorf("%v: %s", err, &messages)
	}
}

// The input stalls halfway, so the signal finds tproc waiting in a read.
func TestSignalsLeaveNoFiles(t *testing.T) {
	t.Parallel()
	for signal, status := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			cmd := w.command("convert", "-", "-o", "out/x.npy", "--cast", "float16")
			input := must.Get(cmd.StdinPipe())
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			must.Get(input.Write(append(array{descr: "f4", shape: "4000000"}.header(), make([]byte, 8e6)...)))
			if err := cmd.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			err := cmd.Wait()
			if files := filesIn(filepath.Join(w.dir, "out")); cmd.ProcessState.ExitCode() != status || files != nil {
				t.Errorf("%v, files %q", err, files)
			}
		})
	}
}
