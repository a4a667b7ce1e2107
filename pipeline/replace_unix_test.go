//go:build unix

package pipeline

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tproc/tproc/tensor"
)

func (w workshop) accessOf(name string) string {
	info, err := os.Stat(w.path(name))
	w.ok(err)
	return fmt.Sprintf("%v of group %d", info.Mode(), info.Sys().(*syscall.Stat_t).Gid)
}

// otherGroup is one that this user may give a file, and if possible not the usual one.
func otherGroup() int {
	if os.Geteuid() == 0 {
		return 4321
	}
	groups, _ := os.Getgroups()
	for _, group := range groups {
		if group != os.Getegid() {
			return group
		}
	}
	return os.Getegid()
}

func TestReplacingKeepsWhoCanRead(t *testing.T) {
	for _, mode := range []os.FileMode{0o600, 0o664, 0o750} {
		w := newWorkshop(t)
		w.put("x.npy", w.noise(1, 0, 64, 64))
		w.putPlainModel("model")
		want := fmt.Sprintf("%v of group %d", mode, otherGroup())
		restrict := func(name string) {
			w.ok(os.Chown(w.path(name), -1, otherGroup()))
			w.ok(os.Chmod(w.path(name), mode))
		}
		allHaveIt := func(folder, how string) {
			for name := range w.files(folder) {
				if got := w.accessOf(folder + "/" + name); got != want {
					t.Errorf("%s: %s is %s, want %s", how, name, got, want)
				}
			}
		}

		codes := w.pipeline("x.npy", "out/w.npy", inGroups(tensor.Int8, 8))
		w.put("out/w.npy", nil)
		restrict("out/w.npy")
		w.run(codes, Options{})
		allHaveIt("out", "codes over plain data")
		w.run(codes, Options{})
		allHaveIt("out", "codes over codes")
		w.runShards(codes, 2)
		for name := range w.files("out") {
			if got := w.accessOf("out/" + name); got != want && !strings.HasSuffix(name, ".json") {
				t.Errorf("before the finish, %s is %s, want %s", name, got, want)
			}
		}
		w.ok(w.finish(codes))
		allHaveIt("out", "by shards")

		model := w.pipeline("model", "served/")
		w.run(model, Options{})
		for name := range w.files("served") {
			restrict("served/" + name)
		}
		model.Output.Split.Bytes = 1000
		w.run(model, Options{})
		allHaveIt("served", "other shards")
	}
}

func TestADescriptorThatAppendsKeepsWhatWasThere(t *testing.T) {
	w := newWorkshop(t)
	w.put("x.npy", w.noise(1, 0, 4))
	w.put("out/log", []byte("earlier"))
	file, err := os.OpenFile(w.path("out/log"), os.O_WRONLY|os.O_APPEND, 0)
	w.ok(err)
	descriptor := fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	if _, err := os.Stat(descriptor); err != nil {
		t.Skip(err)
	}
	w.run(w.pipeline("x.npy", descriptor), Options{})
	w.ok(file.Close())
	w.same(w.files("out"), map[string][]byte{"log": append([]byte("earlier"), w.noise(1, 0, 4)...)})
}

func TestAChmodDuringTheRunCounts(t *testing.T) {
	for _, mode := range []os.FileMode{0o600, 0o444} {
		w := newWorkshop(t)
		w.put("x.npy", w.noise(1, 0, 4))
		w.put("out/x.npy", []byte("earlier"))
		slow := w.pauseAt(w.pipeline("x.npy", "out/").Run, Options{}, "write", "x.npy")
		w.ok(os.Chmod(w.path("out/x.npy"), mode))
		err := slow.resume()
		kept := string(w.files("out")["x.npy"]) == "earlier"
		if !strings.HasPrefix(w.accessOf("out/x.npy"), mode.String()) || kept != (mode == 0o444) || kept != (err != nil) {
			t.Errorf("after chmod %o, the file is %s, kept is %t, and the error %v", mode, w.accessOf("out/x.npy"), kept, err)
		}
	}
}

func TestNewFilesAreAsPrivateAsThoseThatTheyFollow(t *testing.T) {
	w := newWorkshop(t)
	w.put("x.npy", w.noise(1, 0, 4, 2))
	w.put("blob", nil)
	w.ok(os.Chmod(w.path("blob"), 0o600))
	w.symlink("out/0.npy", "../blob")
	p := w.pipeline("x.npy", "out/{index}.npy", inGroups(tensor.Int8, 2))
	p.Output.Split.Rows = 2
	w.run(p, Options{})
	for _, name := range []string{"out/0.npy", "out/1.npy", "out/0.quant.npz", "out/1.quant.npz"} {
		if got := w.accessOf(name); got != w.accessOf("blob") {
			t.Errorf("%s is %s", name, got)
		}
	}
}
