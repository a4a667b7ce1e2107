package pipeline

import (
	"errors"
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tproc/tproc/internal/store"
)

// mapped maps a file for writing and closes its descriptor, which leaves only the mapping to show that it is in use.
func (w workshop) mapped(name string) []byte {
	file, err := os.OpenFile(w.path(name), os.O_RDWR, 0)
	w.ok(err)
	info, err := file.Stat()
	w.ok(err)
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	w.ok(errors.Join(err, file.Close()))
	return data
}

func onDiskAndInMemory(t *testing.T, test func(w workshop)) {
	t.Run("disk", func(t *testing.T) { test(newWorkshop(t)) })
	t.Run("memory", func(t *testing.T) {
		if _, err := os.Stat("/dev/shm"); err != nil {
			t.Skip(err)
		}
		t.Setenv("TMPDIR", "/dev/shm")
		test(newWorkshop(t))
	})
}

func TestResumeSeesWritesThroughAMapping(t *testing.T) {
	onDiskAndInMemory(t, func(w workshop) {
		w.put("in/x.npy", w.noise(1, 0, 64))
		p, data := w.pipeline("in", "out/"), w.mapped("in/x.npy")
		for _, change := range []string{"first", "second", "none", "and close"} {
			if change != "none" {
				data[len(data)-4]++
			}
			if change == "and close" {
				w.ok(unix.Munmap(data))
			}
			if skipped := w.run(p, Options{Resume: true}).Skipped > 0; skipped != (change == "none") {
				w.Errorf("after the change %q, skipped is %t", change, skipped)
			}
			w.same(w.files("out"), w.files("in"))
		}
	})
}

func TestAWriteThroughAMappingDuringTheRunIsAnError(t *testing.T) {
	onDiskAndInMemory(t, func(w workshop) {
		w.put("x.npy", w.noise(1, 0, 64))
		data := w.mapped("x.npy")
		data[len(data)-4]++
		change := sync.OnceFunc(func() { data[len(data)-4]++ })
		_, err := w.pipeline("x.npy", "y.npy").Run(w.Context(), Options{NoSync: true, fault: func(op, _ string) error {
			if op == "write" {
				change()
			}
			return nil
		}})
		if !errors.Is(err, store.ErrChanged) {
			w.Error(err)
		}
		w.ok(unix.Munmap(data))
	})
}
