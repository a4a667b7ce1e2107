package store

import (
	"context"
	"io"
	"os"
	"time"
)

// pipeChunk is the buffer size that pipes are enlarged to. It is also the most that one call through detach copies.
const pipeChunk = 1 << 20

// NewPipeInput returns r as an input. It never closes r. If r is a regular file, as with `tproc < file`, it is read
// directly from its current offset. Anything else becomes a OnceReader, whose blocked reads end when ctx is cancelled.
func NewPipeInput(ctx context.Context, name string, r io.Reader, scratch ScratchSpace) OpenInput {
	if file, ok := r.(*os.File); ok {
		if in, ok := inPlace(name, file); ok {
			return in
		}
	}
	return newPipeInput(ctx, name, r, scratch)
}

type pipeInput struct {
	*Stream
	name   string
	cancel context.CancelFunc
}

func newPipeInput(ctx context.Context, name string, r io.Reader, scratch ScratchSpace) *pipeInput {
	ctx, cancel := context.WithCancel(ctx)
	open := func() (io.ReadCloser, error) { return io.NopCloser(interruptible(ctx, r)), nil }
	return &pipeInput{NewStream(open, -1, scratch), name, cancel}
}

func (p *pipeInput) Name() string  { return p.name }
func (p *pipeInput) Piped() bool   { return true }
func (p *pipeInput) Entry() Entry  { return Entry{Size: -1} }
func (p *pipeInput) Verify() error { return nil }

func (p *pipeInput) Close() error {
	p.cancel()
	return p.Stream.Close()
}

// redirected is a regular file that was given where a pipe was expected, as with `tproc < file`.
type redirected struct {
	*io.SectionReader
	name     string
	file     *os.File
	state    fileState
	checksum string // set only if a change might not show in state; see settle
}

func inPlace(name string, file *os.File) (OpenInput, bool) {
	state, err := stateOfFile(file)
	if err != nil || !state.mode.IsRegular() {
		return nil, false
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, false
	}
	checksum, _ := settle(file, state) // a read error will come up again when the data is read
	return &redirected{io.NewSectionReader(file, start, max(state.size-start, 0)), name, file, state, checksum}, true
}

func (r *redirected) Name() string         { return r.name }
func (r *redirected) Size() (int64, error) { return r.SectionReader.Size(), nil }
func (r *redirected) Piped() bool          { return false }
func (r *redirected) Close() error         { return nil }

func (r *redirected) Entry() Entry {
	entry := r.state.entry()
	entry.Size = r.SectionReader.Size()
	entry.Version += r.checksum
	return entry
}

func (r *redirected) Verify() error {
	state, err := stateOfFile(r.file)
	if err == nil && state != r.state {
		err = ErrChanged
	}
	if err == nil {
		err = verifyChecksum(r.file, state.size, r.checksum)
	}
	return failed("read", r.name, err)
}

// IdentityOf gives the Entry.Identity of the regular file that w writes to, or "" if it writes to none.
func IdentityOf(w io.Writer) string {
	file, ok := w.(*os.File)
	if !ok {
		return ""
	}
	state, err := stateOfFile(file)
	if err != nil {
		return "" // writing to it fails too
	}
	return state.entry().Identity
}

// NewPipeOutput returns w as an output that cannot seek, whose blocked writes end when ctx does.
func NewPipeOutput(ctx context.Context, w io.Writer) Output {
	file, isFile := w.(*os.File)
	if isFile {
		enlargePipe(file)
	}
	return &pipeOutput{ctx: ctx, w: w, isFile: isFile}
}

type pipeOutput struct {
	ctx    context.Context
	w      io.Writer
	isFile bool
	buffer []byte
}

func (o *pipeOutput) Seekable() bool                     { return false }
func (o *pipeOutput) WriteAt([]byte, int64) (int, error) { return 0, errNotSeekable }

func (o *pipeOutput) Write(p []byte) (done int, err error) {
	for done < len(p) && err == nil {
		if err := context.Cause(o.ctx); err != nil {
			return done, err // return before touching o.buffer, which an abandoned write may still be using
		}
		piece := p[done:]
		if !o.isFile { // an abandoned Write may go on using its argument, so give it a copy unless it is a system call
			o.buffer = append(o.buffer[:0], piece[:min(len(piece), pipeChunk)]...)
			piece = o.buffer
		}
		var n int
		n, err = detach(o.ctx, func() (int, error) { return o.w.Write(piece) })
		done += n
	}
	return done, err
}

// detachedReader makes reads cancellable through detach. It reads into its own buffer, because an abandoned read may
// still write there after Read has returned.
type detachedReader struct {
	ctx    context.Context
	r      io.Reader
	buffer []byte
}

func (d *detachedReader) Read(p []byte) (int, error) {
	if err := context.Cause(d.ctx); err != nil {
		return 0, err
	}
	size := min(len(p), pipeChunk)
	if len(d.buffer) < size {
		d.buffer = make([]byte, size)
	}
	buffer := d.buffer[:size]
	n, err := detach(d.ctx, func() (int, error) { return d.r.Read(buffer) })
	return copy(p, buffer[:n]), err
}

// detach runs a call that cannot be interrupted in a goroutine of its own. If the call is still blocked a moment after
// ctx is cancelled, detach abandons it and returns.
func detach[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return result, err
	case <-time.After(100 * time.Millisecond):
		return none, context.Cause(ctx)
	}
}
