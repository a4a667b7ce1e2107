package store

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tproc/tproc/internal/must"
)

// aclForOneUser is u::rw, u:4321:r, g::-, m::r, o::-, as linux/posix_acl_xattr.h lays it out. Its mode reads 0640.
const aclForOneUser = "\x02\x00\x00\x00" +
	"\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe1\x10\x00\x00" + "\x04\x00\x00\x00\xff\xff\xff\xff" +
	"\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"

func TestReplacingKeepsTheAccessControlList(t *testing.T) {
	dir := files{"listed": "old", "plain": "old"}.writeTo(t, t.TempDir())
	if err := unix.Setxattr(dir+"/listed", aclAttribute, []byte(aclForOneUser), 0); err != nil {
		t.Skip(err)
	}
	must.OK(t, unix.Setxattr(dir, "system.posix_acl_default", []byte(aclForOneUser), 0))
	l := NewLocal(LocalOptions{})
	for name, want := range map[string][]byte{"listed": []byte(aclForOneUser), "plain": nil} {
		path := filepath.Join(dir, name)
		must.OK(t, commitAndWait(l, Step{Publish: must.Get(stage(l, path, "new"))}))
		if got := must.Get(readACL(path)); !bytes.Equal(got, want) {
			t.Errorf("%s has the list %x, want %x", name, got, want)
		}
	}
	must.OK(t, l.Close())
}

// A kernel with fine-grained timestamps passes this test even without settle. An older one gives both writes the same
// timestamp.
func TestAWriteRightAfterOpenMovesTheTimestamps(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x")
	l := NewLocal(LocalOptions{Settle: true})
	for range 20 {
		must.OK(t, os.WriteFile(path, []byte("old"), 0o666))
		in := must.Get(l.Open(t.Context(), path))
		must.OK(t, os.WriteFile(path, []byte("new"), 0o666))
		if in.Verify() == nil {
			t.Fatal("the change went unseen")
		}
		must.OK(t, in.Close())
	}
	must.OK(t, l.Close())
}

func TestTimestampsInWholeSecondsAreWaitedOut(t *testing.T) {
	second := fileClock().Truncate(time.Second)
	for offset, waits := range map[time.Duration]bool{0: true, -time.Minute: false, time.Minute: false} {
		if mayShareTick(fileState{changed: second.Add(offset).UnixNano()}) != waits {
			t.Errorf("for a file of %v from now, waiting is not %t", offset, waits)
		}
	}
}
