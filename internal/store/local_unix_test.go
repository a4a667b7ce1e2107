//go:build unix

package store

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/tproc/tproc/internal/must"
)

// TestChild is the other process of the tests that kill one. It stops before its n-th operation.
func TestChild(t *testing.T) {
	var stopAt int
	if _, err := fmt.Sscan(os.Getenv("TPROC_TEST_STOP_AT"), &stopAt); err != nil {
		t.Skip("runs only as a child")
	}
	must.OK(t, rewrite(".", LocalOptions{Fault: func(string, string) error {
		stopAt--
		if stopAt == 0 {
			fmt.Println("stopped")
			must.Get(io.ReadAll(os.Stdin))
		}
		return nil
	}}))
}

func TestNextRunClearsOnlyWhatAKilledOneLeft(t *testing.T) {
	visit := func(dir string) {
		l := NewLocal(LocalOptions{})
		must.Get(stage(l, filepath.Join(dir, "visitor"), ""))
		must.Get(stage(l, filepath.Join(dir, "sub", "visitor"), ""))
		must.OK(t, l.Close())
	}
	for n := 1; ; n++ {
		dir := beforeRewrite.writeTo(t, t.TempDir())
		child := exec.Command(must.Get(os.Executable()), "-test.run=^TestChild$")
		child.Dir, child.Env = dir, append(os.Environ(), fmt.Sprint("TPROC_TEST_STOP_AT=", n))
		must.Get(child.StdinPipe())
		said := bufio.NewReader(must.Get(child.StdoutPipe()))
		must.OK(t, child.Start())
		if must.Get(said.ReadString('\n')) != "stopped\n" {
			must.OK(t, child.Wait())
			expectFiles(t, dir, afterRewrite)
			return
		}
		whileAlive := filesIn(t, dir)
		visit(dir)
		expectFiles(t, dir, whileAlive)

		must.OK(t, child.Process.Kill())
		_ = child.Wait()
		visit(dir)
		left := filesIn(t, dir)
		for name, content := range left {
			if content == "" || content != beforeRewrite[name] && content != afterRewrite[name] {
				t.Fatalf("a kill before operation %d left %q", n, left)
			}
		}
		if left["codes"] == "" || left["side"] != "old side" && left["side.old"] != "old side" {
			t.Fatalf("a kill before operation %d lost a file: %q", n, left)
		}
	}
}

func TestManyFilesAndFoldersUnderFewDescriptors(t *testing.T) {
	const count = 300
	var limit unix.Rlimit
	must.OK(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must.OK(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: limit.Max}))
	defer func() { must.OK(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()

	sources := files{}
	for i := range count {
		sources[fmt.Sprintf("%d/x", i)] = fmt.Sprintf("%04d", i)
	}
	from, to := sources.writeTo(t, t.TempDir()), t.TempDir()
	l, space := NewLocal(LocalOptions{}), NewScratchSpace(to, 0)
	var copies []func() error
	for name := range sources {
		in, out := must.Get(l.Open(t.Context(), filepath.Join(from, name))), must.Get(l.Create(t.Context(), filepath.Join(to, name), 4))
		scratch := space.NewScratch()
		must.Get(io.Copy(io.NewOffsetWriter(scratch, 0), io.NewSectionReader(in, 0, 2)))
		copies = append(copies, func() error {
			_, err := io.Copy(out, io.MultiReader(io.NewSectionReader(scratch, 0, 2), io.NewSectionReader(in, 2, 2)))
			return errors.Join(err, scratch.Close(), commitAndWait(l, Step{Publish: out}))
		})
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, run := range copies {
		group.Go(run)
	}
	must.OK(t, errors.Join(group.Wait(), l.Close()))
	expectFiles(t, to, sources)
}

func TestOutputsHonourUmaskAndPrivacy(t *testing.T) {
	defer unix.Umask(unix.Umask(0o027))
	dir := t.TempDir()
	must.OK(t, os.WriteFile(filepath.Join(dir, "private"), nil, 0o600))
	l := NewLocal(LocalOptions{})
	for name, want := range map[string]os.FileMode{"new": 0o640, "private": 0o600} {
		path := filepath.Join(dir, name)
		must.OK(t, commitAndWait(l, Step{Publish: must.Get(stage(l, path, "x"))}))
		if got := must.Get(os.Stat(path)).Mode(); got != want {
			t.Errorf("%s has mode %v, want %v", name, got, want)
		}
	}
	must.OK(t, l.Close())
}

func TestOnlyTheNamedLinkIsFollowed(t *testing.T) {
	dir := files{"far/real": "old"}.writeTo(t, t.TempDir())
	at := func(name string) string { return filepath.Join(dir, name) }
	links := map[string]string{"one": "two", "two": "far/real", "dangling": "far/new", "far/up": "..", "null": os.DevNull}
	for link, target := range links {
		must.OK(t, os.Symlink(target, at(link)))
	}
	for _, path := range []string{at("one"), at("dangling"), at("null"), os.DevNull} {
		l := NewLocal(LocalOptions{Sync: true, WriteThrough: path})
		must.OK(t, commitAndWait(l, Step{Publish: must.Get(stage(l, path, "new"))}))
		must.OK(t, l.Close())
	}
	l := NewLocal(LocalOptions{Sync: true})
	must.OK(t, commitAndWait(l, Step{Publish: must.Get(stage(l, at("dangling"), "in the link's place"))}))
	link, file := must.Get(l.Stat(t.Context(), at("one"))), must.Get(l.Stat(t.Context(), at("far/real")))
	if link != file || file.Identity == "" {
		t.Errorf("the link is %v and its file %v", link, file)
	}
	if got := must.Get(l.Glob(t.Context(), dir+"/**/real")); len(got) != 1 {
		t.Errorf("through a loop, matched %q", got)
	}
	must.OK(t, l.Close())
	expectFiles(t, dir, files{"far/real": "new", "far/new": "new", "dangling": "in the link's place"})
}

func TestFIFO(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	must.OK(t, unix.Mkfifo(path, 0o600))
	l := NewLocal(LocalOptions{Sync: true})
	var writer errgroup.Group
	writer.Go(func() error {
		out, err := stage(l, path, "through")
		if err != nil || out.Seekable() {
			return fmt.Errorf("seekable, or %w", err)
		}
		return commitAndWait(l, Step{Publish: out})
	})
	in := must.Get(l.Open(t.Context(), path))
	if got := must.Get(io.ReadAll(io.NewSectionReader(in, 0, 100))); string(got) != "through" || !in.Piped() {
		t.Errorf("read %q", got)
	}
	must.OK(t, errors.Join(writer.Wait(), in.Close()))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := l.Open(ctx, path); !errors.Is(err, context.Canceled) {
		t.Errorf("with no writer: %v", err)
	}
	must.OK(t, l.Close())
}

func TestFullDiskIsExplained(t *testing.T) {
	for _, full := range []error{unix.ENOSPC, unix.EDQUOT} {
		path := filepath.Join(t.TempDir(), "x")
		l := NewLocal(LocalOptions{Fault: func(op, _ string) error { return map[string]error{"allocate": full}[op] }})
		_, err := stage(l, path, "x")
		if !errors.Is(err, full) || strings.Count(err.Error(), "free some space") != 1 || strings.Count(err.Error(), path) != 1 {
			t.Errorf("got %v", err)
		}
		must.OK(t, l.Close())
	}
}

func TestNoInputIsMappedUnderALimitOnAddressSpace(t *testing.T) {
	var limit unix.Rlimit
	must.OK(t, unix.Getrlimit(unix.RLIMIT_AS, &limit))
	if unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: 1 << 60, Max: limit.Max}) != nil {
		t.Skip("the limit cannot be set")
	}
	defer func() { must.OK(t, unix.Setrlimit(unix.RLIMIT_AS, &limit)) }()
	dir, l := files{"large": strings.Repeat("0", minMapped)}.writeTo(t, t.TempDir()), NewLocal(LocalOptions{})
	in := must.Get(l.Open(t.Context(), filepath.Join(dir, "large")))
	if in.(MappedFile).Mapped() != nil {
		t.Error("it is mapped")
	}
	must.OK(t, errors.Join(in.Close(), l.Close()))
}

func TestAMappedInputKeepsItsBytesWhenUnloaded(t *testing.T) {
	content := strings.Repeat("0123456", minMapped/6)
	dir := files{"large": content, "small": "0123456"}.writeTo(t, t.TempDir())
	l := NewLocal(LocalOptions{})
	small := must.Get(l.Open(t.Context(), filepath.Join(dir, "small")))
	large := must.Get(l.Open(t.Context(), filepath.Join(dir, "large")))
	defer func() { must.OK(t, errors.Join(small.Close(), large.Close(), l.Close())) }()
	if small.(MappedFile).Mapped() != nil {
		t.Error("a small file is mapped")
	}
	mapping := large.(MappedFile).Mapped()
	if mapping == nil {
		t.Skip("the page cache has no huge pages")
	}
	for range 2 {
		if string(mapping) != content {
			t.Fatal("the mapping differs from the file")
		}
		large.(MappedFile).Unload(mapping[HugePage:])
	}
}
