package store

import (
	"context"
	"io/fs"
	"os"
)

// openSpecial opens a device or FIFO, which may block until it has a peer.
func (l *Local) openSpecial(ctx context.Context, path string, flag int) (file *os.File, err error) {
	err = l.try("open", path, func() error {
		file, err = detach(ctx, func() (*os.File, error) {
			file, err := os.OpenFile(path, flag, 0)
			if err == nil && ctx.Err() != nil {
				_ = file.Close() // never used
				return nil, context.Cause(ctx)
			}
			return file, err
		})
		if err != nil && ctx.Err() != nil {
			wakeOpener(path)
		}
		return err
	})
	return file, err
}

// wakeOpener unblocks a cancelled call that is still waiting to open a FIFO, by briefly opening the other end.
func wakeOpener(path string) {
	if info, err := os.Stat(path); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return
	}
	if peer, err := os.OpenFile(path, os.O_RDWR|unpolled, 0); err == nil {
		_ = peer.Close() // never used
	}
}

// specialInput is a device or FIFO.
type specialInput struct {
	*pipeInput
	file *os.File
}

func (s *specialInput) Close() error {
	defer s.file.Close() //nolint:errcheck // only read
	return s.pipeInput.Close()
}

// specialOutput is a device, FIFO or inherited descriptor. It is written directly, since it
// cannot be replaced.
type specialOutput struct {
	Output
	local *Local
	path  string
	file  *os.File
}

func (l *Local) createSpecial(ctx context.Context, path string) (Pending, error) {
	flags := os.O_WRONLY
	if state, err := stateOfPath(path); err == nil && state.mode.IsRegular() {
		flags |= os.O_APPEND // /dev/stdout may stand for a file that the shell opened with >>
	}
	file, err := l.openSpecial(ctx, path, flags)
	if err != nil {
		return nil, err
	}
	out := &specialOutput{NewPipeOutput(ctx, file), l, path, file}
	if path == os.DevNull {
		out.Output = seekableFile{file} // /dev/null accepts writes in any order, which saves sorting them
	}
	l.uncommitted.Add(out)
	return out, nil
}

type seekableFile struct{ *os.File }

func (seekableFile) Seekable() bool { return true }

func (s *specialOutput) Write(p []byte) (n int, err error) {
	err = s.local.try("write", s.path, func() error {
		n, err = s.Output.Write(p)
		return err
	})
	return n, err
}

func (s *specialOutput) SetLabel(string) {}
func (s *specialOutput) Discard()        { s.local.discard(s) }
func (s *specialOutput) finish() error   { return failed("write", s.path, s.file.Close()) }
func (s *specialOutput) drop()           { _ = s.file.Close() }
